/* Reads and checks configuration values. Each type of key has one reader, listed in `types`. */
#include "base/config/parser.h"

#include "base/config/value_checks.h"
#include "base/os/file.h"
#include "base/util/units.h"

#include <assert.h>
#include <inttypes.h>

#define MAX_LIST_ITEMS 10000

typedef bool value_reader(struct config_parser *parser, const struct setting *setting,
                          json_t *value, void *field);

static const char *expectation(const struct setting *setting);

static const char *example(const struct setting *setting)
{
    if (setting->type == SETTING_OBJECT)
        return setting->example;
    return setting->example ? setting->example : setting->fallback;
}

bool config_fail_type(struct config_parser *parser, const struct setting *setting,
                      const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    const char *sample = setting->type == SETTING_BOOLEAN ? NULL : example(setting);
    return config_fail(parser, "must be %s, not %s%s%s", expectation(setting),
                       kinds[json_typeof(value)], sample ? "; for example " : "",
                       sample ? sample : "");
}

static bool parse_quantity(enum setting_type type, const char *string, uint64_t *out)
{
    if (type == SETTING_DURATION)
        return units_parse_duration(text_from(string), out);
    if (type == SETTING_SIZE)
        return units_parse_size(text_from(string), out);
    return text_to_u64(text_from(string), out);
}

static uint64_t bound(const struct setting *setting, const char *written, uint64_t otherwise)
{
    uint64_t number = otherwise;
    bool valid = !written || parse_quantity(setting->type, written, &number);
    assert(valid);
    (void)valid;
    return number;
}

bool config_check_length(struct config_parser *parser, const struct setting *setting,
                         const json_t *list)
{
    if (!json_is_array(list))
        return config_fail_type(parser, setting, list);
    if (json_array_size(list) < bound(setting, setting->minimum, 0))
        return config_fail(parser, "is empty; it needs an entry, as in %s", example(setting));
    uint64_t most = bound(setting, setting->maximum, MAX_LIST_ITEMS);
    if (json_array_size(list) > most)
        return config_fail(parser, "has %zu entries; at most %" PRIu64 " are allowed",
                           json_array_size(list), most);
    return true;
}

static bool read_boolean(struct config_parser *parser, const struct setting *setting, json_t *value,
                         void *field)
{
    *(bool *)field = json_is_true(value);
    return json_is_boolean(value) || config_fail_type(parser, setting, value);
}

static bool read_count(struct config_parser *parser, const struct setting *setting, json_t *value,
                       void *field)
{
    if (!json_is_number(value))
        return config_fail_type(parser, setting, value);
    double number = json_number_value(value);
    if (number < (double)bound(setting, setting->minimum, 0) ||
        number > (double)bound(setting, setting->maximum, UINT32_MAX) ||
        number != (double)(uint64_t)number)
        return config_fail(parser, "%.15g is out of range; write a whole number from %s to %s%s",
                           number, setting->minimum, setting->maximum,
                           setting->fallback ? "" : ", or leave the key out");
    *(uint64_t *)field = (uint64_t)number;
    return true;
}

static bool read_workers(struct config_parser *parser, const struct setting *setting, json_t *value,
                         void *field)
{
    if (!json_is_string(value))
        return read_count(parser, setting, value, field);
    if (strcmp(json_string_value(value), "auto") != 0)
        return config_fail_value(parser, json_string_value(value),
                                 "is not \"auto\"; write that, or a number without quotes");
    *(uint64_t *)field = min_u64(max_u64(parser->store->source.cores, 1), CONFIG_MAX_WORKERS);
    return true;
}

static bool read_quantity(struct config_parser *parser, const struct setting *setting,
                          json_t *value, void *field)
{
    bool is_size = setting->type == SETTING_SIZE;
    const char *string = json_string_value(value);
    uint64_t number = 0;
    if (json_is_number(value) || (string && text_to_u64(text_from(string), &number))) {
        double bare = string ? (double)number : json_number_value(value);
        return config_fail(parser, "%.15g has no unit; write \"%.15g%s\" or \"%.15g%s\"", bare,
                           bare, is_size ? "B" : "s", bare, is_size ? "MiB" : "ms");
    }
    if (!string)
        return config_fail_type(parser, setting, value);
    if (!parse_quantity(setting->type, string, &number))
        return config_fail_value(
            parser, string, "is not %s; write a number and one of %s, as in %s",
            expectation(setting), is_size ? "B, KiB, MiB, GiB or TiB" : "ms, s, m, h or d",
            example(setting));
    if (number < bound(setting, setting->minimum, 0) ||
        number > bound(setting, setting->maximum, UINT64_MAX))
        return config_fail_value(parser, string,
                                 "is out of range; it must be from \"%s\" to \"%s\"",
                                 setting->minimum, setting->maximum);
    *(uint64_t *)field = number;
    return true;
}

/* True if the text starts or ends with a space or a no-break space. That usually comes from
 * pasting, and would stop the value from matching anything. */
static bool has_outer_space(struct text text)
{
    struct text no_break = TEXT("\xc2\xa0");
    return text_trim(text).length != text.length || text_starts_with(text, no_break) ||
           text_equals(text_skip(text, text.length - min_u64(text.length, 2)), no_break);
}

/* Returns the value if it is a non-empty string. Unless it is a secret, it must also have no
 * control characters or outer spaces. Otherwise sets the error and returns NULL. */
static const char *plain_string(struct config_parser *parser, const struct setting *setting,
                                const json_t *value)
{
    const char *string = json_string_value(value);
    if (!string)
        config_fail_type(parser, setting, value);
    else if (string[0] == '\0')
        config_fail(parser, "is empty; give it a value, or leave it out");
    else if (setting->type != SETTING_SECRET && !text_is_printable(text_from(string)))
        config_fail(parser, "holds a control character");
    else if (setting->type != SETTING_SECRET && has_outer_space(text_from(string)))
        config_fail(parser, "starts or ends with a space; delete it");
    else
        return string;
    return NULL;
}

/* Copies the string and runs the key's `check` on the copy. Returns NULL if that fails. */
static char *checked_copy(struct config_parser *parser, const struct setting *setting,
                          const char *string)
{
    char *copy = string ? config_copy(parser, text_from(string)) : NULL;
    const char *fault = copy && setting->check ? setting->check(copy) : NULL;
    if (!fault)
        return copy;
    config_fail_value(parser, setting->sensitive ? NULL : string, "%s", fault);
    return NULL;
}

static bool choose(struct config_parser *parser, const struct setting *setting, const json_t *value,
                   size_t *index)
{
    const char *string = json_string_value(value);
    struct buffer names = {0};
    for (*index = 0; setting->choices[*index]; ++*index) {
        if (string && strcmp(string, setting->choices[*index]) == 0)
            break;
        buffer_printf(&names, "%s\"%s\"", *index ? ", " : "", setting->choices[*index]);
    }
    bool found = setting->choices[*index] != NULL;
    if (!found)
        config_fail_value(parser, string, "%s one of %.*s", string ? "is not" : "must be",
                          TEXT_FORMAT(buffer_text(&names)));
    buffer_free(&names);
    return found;
}

static bool read_choice(struct config_parser *parser, const struct setting *setting, json_t *value,
                        void *field)
{
    size_t index;
    if (!choose(parser, setting, value, &index))
        return false;
    if (setting->type == SETTING_SWITCH)
        *(bool *)field = index == 1;
    else if (setting->type == SETTING_LEVEL)
        *(enum log_level *)field = (enum log_level)index;
    else
        *(const char **)field = setting->choices[index];
    return true;
}

static bool read_string(struct config_parser *parser, const struct setting *setting, json_t *value,
                        void *field)
{
    if (setting->choices)
        return read_choice(parser, setting, value, field);
    const char *string = plain_string(parser, setting, value);
    if (string && setting->type == SETTING_PATH)
        string = config_resolve(parser, string);
    string = checked_copy(parser, setting, string);
    *(const char **)field = string;
    return string != NULL;
}

static bool read_file(struct config_parser *parser, const struct setting *setting, json_t *value,
                      void *field)
{
    const char *path = plain_string(parser, setting, value);
    return path && config_read_file(parser, path, field);
}

static bool read_secret(struct config_parser *parser, const struct setting *setting, json_t *value,
                        void *field)
{
    struct text *out = field;
    if (out->bytes)
        return config_fail(parser, "cannot go with %.*s; keep one of the two",
                           (int)(strlen(setting->name) - strlen("_file")), setting->name);
    struct text secret = text_from(plain_string(parser, setting, value));
    if (!secret.bytes)
        return false;
    if (setting->type == SETTING_SECRET_FILE) {
        struct config_file file;
        if (!config_read_file(parser, secret.bytes, &file))
            return false;
        secret = file_secret(file.content);
        if (secret.length == 0)
            return config_fail(parser, "%s is empty", file.path);
    }
    *out = (struct text){config_copy(parser, secret), secret.length};
    return out->bytes != NULL;
}

static bool read_address(struct config_parser *parser, const struct setting *setting, json_t *value,
                         void *field)
{
    const char *string = checked_copy(parser, setting, plain_string(parser, setting, value));
    if (!string)
        return false;
    size_t prefix = strlen("unix:");
    if (strncmp(string, "unix:", prefix) == 0 && string[prefix] != '\0') {
        char *path = config_resolve(parser, string + prefix);
        return path && (address_from_path(path, field) ||
                        config_fail_value(parser, path, "%s", config_check_socket_path(path)));
    }
    const char *fault =
        strstr(string, "://") ? "is a URL" : address_parse(text_from(string), field);
    return !fault ||
           config_fail_value(parser, string, "%s; write it like %s", fault, example(setting));
}

static const char *list_item(struct config_parser *parser, const struct setting *setting,
                             const json_t *list, size_t index)
{
    const char *string = json_string_value(json_array_get(list, index));
    if (!string)
        config_fail(parser, "must be a string, as in %s", example(setting));
    return string;
}

static bool read_strings(struct config_parser *parser, const struct setting *setting, json_t *list,
                         void *field)
{
    if (!config_check_length(parser, setting, list))
        return false;
    size_t count = json_array_size(list);
    struct text *items = config_allocate(parser, count * sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        size_t mark = config_enter_item(parser, i);
        items[i] = text_from(checked_copy(parser, setting, list_item(parser, setting, list, i)));
        if (!items[i].bytes)
            return false;
        parser->key[mark] = '\0';
    }
    *(struct config_texts *)field = (struct config_texts){items, count};
    return items != NULL;
}

static bool read_proxies(struct config_parser *parser, const struct setting *setting, json_t *list,
                         void *field)
{
    if (!config_check_length(parser, setting, list))
        return false;
    struct config *config = &parser->store->config;
    struct network *networks = config_allocate(parser, json_array_size(list) * sizeof *networks);
    for (size_t i = 0; networks && i < json_array_size(list); i++) {
        size_t mark = config_enter_item(parser, i);
        const char *string = list_item(parser, setting, list, i);
        if (!string)
            return false;
        if (strcmp(string, "unix") == 0)
            config->trust_unix_proxies = true;
        else if (!network_parse(text_from(string), &networks[config->trusted_proxy_count++]))
            return config_fail_value(
                parser, string, "is not an IP address, a network like \"10.0.0.0/8\", or \"unix\"");
        parser->key[mark] = '\0';
    }
    *(const struct network **)field = networks;
    return networks != NULL;
}

static bool read_ignored(struct config_parser *parser, const struct setting *setting, json_t *value,
                         void *field)
{
    (void)field;
    return json_is_string(value) || config_fail_type(parser, setting, value);
}

static const struct {
    value_reader *read;
    const char *expectation;
} types[] = {
    [SETTING_OBJECT] = {NULL, "an object"},
    [SETTING_OBJECTS] = {NULL, "a list of objects"},
    [SETTING_BOOLEAN] = {read_boolean, "true or false"},
    [SETTING_COUNT] = {read_count, "a whole number"},
    [SETTING_WORKERS] = {read_workers, "a whole number or \"auto\""},
    [SETTING_DURATION] = {read_quantity, "a duration"},
    [SETTING_SIZE] = {read_quantity, "a size"},
    [SETTING_STRING] = {read_string, "a string"},
    [SETTING_SWITCH] = {read_choice, "a string"},
    [SETTING_LEVEL] = {read_choice, "a string"},
    [SETTING_PATH] = {read_string, "a path in a string"},
    [SETTING_FILE] = {read_file, "a file's path in a string"},
    [SETTING_SECRET] = {read_secret, "a string"},
    [SETTING_SECRET_FILE] = {read_secret, "a file's path in a string"},
    [SETTING_ADDRESS] = {read_address, "an address in a string"},
    [SETTING_STRINGS] = {read_strings, "a list of strings"},
    [SETTING_PROXIES] = {read_proxies, "a list of strings"},
    [SETTING_IGNORED] = {read_ignored, "a string"},
};

static const char *expectation(const struct setting *setting)
{
    return types[setting->type].expectation;
}

bool config_read_value(struct config_parser *parser, const struct setting *setting, json_t *value,
                       void *field)
{
    assert(types[setting->type].read);
    return types[setting->type].read(parser, setting, value, field);
}
