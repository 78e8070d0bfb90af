/* Reads and checks configuration values. Each type of key has one reader, listed in `types`. */
#include "base/config/parser.h"

#include "base/config/value_checks.h"
#include "base/os/file.h"
#include "base/util/units.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>

#define MAX_LIST_ITEMS 10000

typedef bool value_reader(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                          void *field);

static const char *expectation(const struct key_spec *spec);

static const char *example(const struct key_spec *spec)
{
    if (spec->type == KEY_TYPE_OBJECT)
        return spec->example;
    return spec->example ? spec->example : spec->default_json;
}

bool config_fail_type(struct config_parser *parser, const struct key_spec *spec,
                      const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object", [JSON_ARRAY] = "a list",  [JSON_STRING] = "a string",
        [JSON_INTEGER] = "a number", [JSON_REAL] = "a number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",      [JSON_NULL] = "null",
    };
    const char *sample = spec->type == KEY_TYPE_BOOLEAN ? NULL : example(spec);
    return config_fail(parser, "must be %s, not %s%s%s", expectation(spec),
                       kinds[json_typeof(value)], sample ? "; for example " : "",
                       sample ? sample : "");
}

static bool parse_quantity(enum key_type type, const char *string, uint64_t *out)
{
    if (type == KEY_TYPE_DURATION)
        return units_parse_duration(text_from(string), out);
    if (type == KEY_TYPE_SIZE)
        return units_parse_size(text_from(string), out);
    return text_to_u64(text_from(string), out);
}

static uint64_t bound(const struct key_spec *spec, const char *written, uint64_t otherwise)
{
    uint64_t number = otherwise;
    bool valid = !written || parse_quantity(spec->type, written, &number);
    assert(valid);
    (void)valid;
    return number;
}

bool config_check_length(struct config_parser *parser, const struct key_spec *spec,
                         const json_t *list)
{
    if (!json_is_array(list))
        return config_fail_type(parser, spec, list);
    if (json_array_size(list) < bound(spec, spec->minimum, 0))
        return config_fail(parser, "is empty; it needs an entry, as in %s", example(spec));
    uint64_t most = bound(spec, spec->maximum, MAX_LIST_ITEMS);
    if (json_array_size(list) > most)
        return config_fail(parser, "has %zu entries; at most %" PRIu64 " are allowed",
                           json_array_size(list), most);
    return true;
}

static bool read_boolean(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                         void *field)
{
    /* A variable or an override can only give a string. */
    struct text word = text_from(json_string_value(value));
    bool is_true = *(bool *)field = json_is_true(value) || text_equals_folded(word, TEXT("true"));
    return is_true || json_is_false(value) || text_equals_folded(word, TEXT("false")) ||
           config_fail_type(parser, spec, value);
}

static bool read_count(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                       void *field)
{
    const char *string = json_string_value(value);
    uint64_t quoted = 0;
    if (!string && !json_is_number(value))
        return config_fail_type(parser, spec, value);
    if (string && !text_to_u64(text_from(string), &quoted))
        return config_fail_value(parser, string, "is not %s", expectation(spec));
    double number = string ? (double)quoted : json_number_value(value);
    if (number < (double)bound(spec, spec->minimum, 0) ||
        number > (double)bound(spec, spec->maximum, UINT32_MAX) ||
        number != (double)(uint64_t)number)
        return config_fail(parser, "%.15g is out of range; write a whole number from %s to %s%s",
                           number, spec->minimum, spec->maximum,
                           spec->default_json ? "" : ", or leave the key out");
    *(uint64_t *)field = (uint64_t)number;
    return true;
}

static bool read_workers(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                         void *field)
{
    if (!text_equals_folded(text_from(json_string_value(value)), TEXT("auto")))
        return read_count(parser, spec, value, field);
    *(uint64_t *)field = min_u64(max_u64(parser->store->source.cores, 1), CONFIG_MAX_WORKERS);
    return true;
}

static bool read_quantity(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                          void *field)
{
    bool is_size = spec->type == KEY_TYPE_SIZE;
    const char *string = json_string_value(value);
    uint64_t number = 0;
    if (json_is_number(value) || (string && text_to_u64(text_from(string), &number))) {
        double bare = string ? (double)number : json_number_value(value);
        return config_fail(parser, "%.15g has no unit; write \"%.15g%s\" or \"%.15g%s\"", bare,
                           bare, is_size ? "B" : "s", bare, is_size ? "MiB" : "ms");
    }
    if (!string)
        return config_fail_type(parser, spec, value);
    if (!parse_quantity(spec->type, string, &number))
        return config_fail_value(
            parser, string, "is not %s; write a number and one of %s, as in %s", expectation(spec),
            is_size ? "B, KiB, MiB, GiB, TiB, kB, MB, GB or TB" : "ms, s, m, h or d",
            example(spec));
    if (number < bound(spec, spec->minimum, 0) || number > bound(spec, spec->maximum, UINT64_MAX))
        return config_fail_value(parser, string,
                                 "is out of range; it must be from \"%s\" to \"%s\"", spec->minimum,
                                 spec->maximum);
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
static const char *plain_string(struct config_parser *parser, const struct key_spec *spec,
                                const json_t *value)
{
    const char *string = json_string_value(value);
    if (!string)
        config_fail_type(parser, spec, value);
    else if (string[0] == '\0')
        config_fail(parser, "is empty; give it a value, or leave it out");
    else if (spec->type != KEY_TYPE_SECRET && !text_is_printable(text_from(string)))
        config_fail(parser, "holds a control character");
    else if (spec->type != KEY_TYPE_SECRET && has_outer_space(text_from(string)))
        config_fail(parser, "starts or ends with a space; delete it");
    else
        return string;
    return NULL;
}

/* Copies the string and runs the key's `check` on the copy. Returns NULL if that fails. */
static char *checked_copy(struct config_parser *parser, const struct key_spec *spec,
                          const char *string)
{
    char *copy = string ? config_copy(parser, text_from(string)) : NULL;
    const char *error_text = copy && spec->check ? spec->check(copy) : NULL;
    if (!error_text)
        return copy;
    config_fail_value(parser, spec->sensitive ? NULL : string, "%s", error_text);
    return NULL;
}

static struct text without_synonym(const struct key_spec *spec, struct text word)
{
    for (const char *const *pair = spec->synonyms; pair && *pair; pair += 2)
        if (text_equals_folded(word, text_from(pair[0])))
            return text_from(pair[1]);
    return word;
}

static bool choose(struct config_parser *parser, const struct key_spec *spec, const json_t *value,
                   size_t *index)
{
    const char *string = json_string_value(value);
    struct text word = without_synonym(spec, text_from(string));
    struct buffer names = {0};
    for (*index = 0; spec->choices[*index]; ++*index) {
        if (string && text_equals_folded(word, text_from(spec->choices[*index])))
            break;
        buffer_printf(&names, "%s\"%s\"", *index ? ", " : "", spec->choices[*index]);
    }
    bool found = spec->choices[*index] != NULL;
    if (!found)
        config_fail_value(parser, string, "%s one of %.*s", string ? "is not" : "must be",
                          TEXT_FORMAT(buffer_text(&names)));
    buffer_free(&names);
    return found;
}

static bool read_choice(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                        void *field)
{
    size_t index;
    if (!choose(parser, spec, value, &index))
        return false;
    if (spec->type == KEY_TYPE_SWITCH)
        *(bool *)field = index == 1;
    else if (spec->type == KEY_TYPE_ENUM)
        *(unsigned *)field = (unsigned)index;
    else
        *(const char **)field = spec->choices[index];
    return true;
}

static bool read_string(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                        void *field)
{
    if (spec->choices)
        return read_choice(parser, spec, value, field);
    const char *string = plain_string(parser, spec, value);
    if (string && spec->type == KEY_TYPE_PATH)
        string = config_resolve(parser, string);
    string = checked_copy(parser, spec, string);
    *(const char **)field = string;
    return string != NULL;
}

static bool read_file(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                      void *field)
{
    const char *path = plain_string(parser, spec, value);
    return path && config_read_file(parser, path, field);
}

static bool read_secret(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                        void *field)
{
    struct text *out = field;
    if (out->bytes)
        return config_fail(parser, "cannot go with %.*s; keep one of the two",
                           (int)(strlen(spec->name) - strlen("_file")), spec->name);
    struct text secret = text_from(plain_string(parser, spec, value));
    if (!secret.bytes)
        return false;
    if (spec->type == KEY_TYPE_SECRET_FILE) {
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

static bool read_address(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                         void *field)
{
    const char *string = checked_copy(parser, spec, plain_string(parser, spec, value));
    if (!string)
        return false;
    size_t prefix = strlen("unix:");
    if (strncmp(string, "unix:", prefix) == 0 && string[prefix] != '\0') {
        char *path = config_resolve(parser, string + prefix);
        return path && (address_from_path(path, field) ||
                        config_fail_value(parser, path, "%s", config_check_socket_path(path)));
    }
    char any_host[ADDRESS_TEXT_BYTES];
    (void)snprintf(any_host, sizeof any_host, "0.0.0.0%s", string);
    bool has_only_port = string[0] == ':' && !strchr(string + 1, ':');
    const char *error_text =
        strstr(string, "://") ? "is a URL"
                              : address_parse(text_from(has_only_port ? any_host : string), field);
    return !error_text ||
           config_fail_value(parser, string, "%s; write it like %s", error_text, example(spec));
}

static const char *list_item(struct config_parser *parser, const struct key_spec *spec,
                             const json_t *list, size_t index)
{
    const char *string = json_string_value(json_array_get(list, index));
    if (!string)
        config_fail(parser, "must be a string, as in %s", example(spec));
    return string;
}

static bool read_strings(struct config_parser *parser, const struct key_spec *spec, json_t *list,
                         void *field)
{
    if (!config_check_length(parser, spec, list))
        return false;
    size_t count = json_array_size(list);
    struct text *items = config_allocate(parser, count * sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        size_t mark = config_enter_item(parser, i);
        items[i] = text_from(checked_copy(parser, spec, list_item(parser, spec, list, i)));
        if (!items[i].bytes)
            return false;
        parser->key[mark] = '\0';
    }
    *(struct config_texts *)field = (struct config_texts){items, count};
    return items != NULL;
}

static bool read_proxies(struct config_parser *parser, const struct key_spec *spec, json_t *list,
                         void *field)
{
    if (!config_check_length(parser, spec, list))
        return false;
    struct config *config = &parser->store->config;
    struct network *networks = config_allocate(parser, json_array_size(list) * sizeof *networks);
    for (size_t i = 0; networks && i < json_array_size(list); i++) {
        size_t mark = config_enter_item(parser, i);
        const char *string = list_item(parser, spec, list, i);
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

static bool read_ignored(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                         void *field)
{
    (void)field;
    return json_is_string(value) || config_fail_type(parser, spec, value);
}

static const struct {
    value_reader *read;
    const char *expectation;
} types[] = {
    [KEY_TYPE_OBJECT] = {NULL, "an object"},
    [KEY_TYPE_OBJECTS] = {NULL, "a list of objects"},
    [KEY_TYPE_BOOLEAN] = {read_boolean, "true or false"},
    [KEY_TYPE_COUNT] = {read_count, "a whole number"},
    [KEY_TYPE_WORKERS] = {read_workers, "a whole number or \"auto\""},
    [KEY_TYPE_DURATION] = {read_quantity, "a duration"},
    [KEY_TYPE_SIZE] = {read_quantity, "a size"},
    [KEY_TYPE_STRING] = {read_string, "a string"},
    [KEY_TYPE_SWITCH] = {read_choice, "a string"},
    [KEY_TYPE_ENUM] = {read_choice, "a string"},
    [KEY_TYPE_PATH] = {read_string, "a path in a string"},
    [KEY_TYPE_FILE] = {read_file, "a file's path in a string"},
    [KEY_TYPE_SECRET] = {read_secret, "a string"},
    [KEY_TYPE_SECRET_FILE] = {read_secret, "a file's path in a string"},
    [KEY_TYPE_ADDRESS] = {read_address, "an address in a string"},
    [KEY_TYPE_STRINGS] = {read_strings, "a list of strings"},
    [KEY_TYPE_PROXIES] = {read_proxies, "a list of strings"},
    [KEY_TYPE_IGNORED] = {read_ignored, "a string"},
};

static const char *expectation(const struct key_spec *spec)
{
    return types[spec->type].expectation;
}

bool config_read_value(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                       void *field)
{
    assert(types[spec->type].read);
    return types[spec->type].read(parser, spec, value, field);
}
