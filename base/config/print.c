/* Prints the effective configuration as JSON that can be loaded again. It walks the table of keys
 * together with the config, which has the values in force, and the JSON as it was written, which
 * has what the config does not keep: the names of secrets' files and variables.
 *
 * A secret that was written out is printed as a reference to an environment variable. A fixed
 * placeholder would be worse: loaded again, it would become a key that everyone knows. */
#include "base/config/parser.h"

#include "base/util/json_load.h"
#include "base/util/list.h"
#include "base/util/units.h"

#include <ctype.h>
#include <stdlib.h>

#define FIELD(type) (*(type const *)(base + spec->offset))

/* The functions that return JSON return NULL if memory runs out. */

static json_t *take_string(struct buffer *buffer)
{
    json_t *string = buffer->failed ? NULL : json_sprintf("%.*s", TEXT_FORMAT(buffer_text(buffer)));
    buffer_free(buffer);
    return string;
}

/* Doubles the dollar sign of each "${", so that loading does not take it for a variable. */
static json_t *print_text(const char *string)
{
    if (!string || !string[0])
        return json_null();
    struct buffer out = {0};
    for (const char *at = string; *at; at++)
        buffer_printf(&out, "%s%c", strncmp(at, "${", 2) == 0 ? "$" : "", *at);
    return take_string(&out);
}

static json_t *print_texts(struct config_texts texts)
{
    json_t *list = json_array();
    int failed = 0;
    for (size_t i = 0; i < texts.count; i++)
        failed |= json_array_append_new(list, print_text(texts.items[i].bytes));
    if (failed)
        json_decref(list);
    return failed ? NULL : list;
}

/* For the key auth.keys[0].secret, appends ${SSE_BROKER_AUTH_KEYS_0_SECRET}. */
static void append_placeholder(const char *key, const char *suffix, struct buffer *out)
{
    buffer_append_text(out, TEXT("${SSE_BROKER_"));
    for (const char *at = key; *at; at++)
        if (*at != ']')
            buffer_printf(out, "%c", isalnum((unsigned char)*at) ? toupper(*at) : '_');
    buffer_printf(out, "%s}", suffix);
}

static bool is_reference(struct text text)
{
    return text.length > 0 && config_reference_length(text.bytes) == text.length;
}

/* Appends a URL without its password. Returns false if it is not clear where that is. */
static bool append_url(const char *key, const char *url, struct buffer *out)
{
    const char *scheme_end = strstr(url, "://"), *at = strrchr(url, '@');
    if (!strchr(url, ':') || strchr(url, '?') || (at && (!scheme_end || at < scheme_end)))
        return false;
    struct text password = TEXT_ABSENT;
    if (at) {
        const char *login = scheme_end + strlen("://");
        const char *colon = memchr(login, ':', (size_t)(at - login));
        password.bytes = colon ? colon + 1 : login;
        password.length = (size_t)(at - password.bytes);
    }
    if (password.length == 0 || is_reference(password))
        buffer_append_text(out, text_from(url));
    else {
        buffer_append(out, url, (size_t)(password.bytes - url));
        append_placeholder(key, "_PASSWORD", out);
        buffer_append_text(out, text_from(at));
    }
    return true;
}

static json_t *print_hidden(const char *key, const struct key_spec *spec, const char *written)
{
    if (!written)
        return json_null();
    struct buffer out = {0};
    if (is_reference(text_from(written)))
        buffer_append_text(&out, text_from(written));
    else if (spec->type == KEY_TYPE_SECRET || !append_url(key, written, &out))
        append_placeholder(key, "", &out);
    return take_string(&out);
}

/* Makes the path absolute, so that the output means the same in another folder. */
static json_t *print_secret_path(struct config_parser *parser, const struct key_spec *spec,
                                 const json_t *written)
{
    if (!json_is_string(written))
        return json_null();
    json_t *expanded = json_deep_copy(written);
    const char *path = expanded && config_expand(parser, spec, expanded)
                           ? config_resolve(parser, json_string_value(expanded))
                           : NULL;
    json_decref(expanded);
    return path ? print_text(path) : NULL;
}

static json_t *print_number(const struct key_spec *spec, uint64_t number)
{
    /* In a key without a default, 0 stands for "not set". */
    if (number == 0 && !spec->default_json)
        return json_null();
    if (spec->type == KEY_TYPE_COUNT || spec->type == KEY_TYPE_WORKERS)
        return json_integer((json_int_t)number);
    char text[UNITS_TEXT_BYTES];
    (spec->type == KEY_TYPE_SIZE ? units_format_size : units_format_duration)(number, text);
    return json_string(text);
}

static json_t *print_address(const struct address *address)
{
    char text[ADDRESS_TEXT_BYTES];
    if (address->storage.ss_family == AF_UNSPEC)
        return json_null();
    address_format(address, text);
    return print_text(text);
}

/* Any URL may carry a secret in its login or its query. */
static bool may_hold_secret(const struct key_spec *spec, const char *base)
{
    const char *string = spec->type == KEY_TYPE_STRING ? FIELD(const char *) : NULL;
    return spec->sensitive || spec->type == KEY_TYPE_SECRET ||
           (string && strstr(string, "://") && strpbrk(string, "@?"));
}

static json_t *print_value(struct config_parser *parser, const struct key_spec *spec,
                           const json_t *written, const char *base)
{
    if (may_hold_secret(spec, base))
        return print_hidden(parser->key, spec, json_string_value(written));
    switch (spec->type) {
    case KEY_TYPE_BOOLEAN:
        return json_boolean(FIELD(bool));
    case KEY_TYPE_COUNT:
    case KEY_TYPE_WORKERS:
    case KEY_TYPE_DURATION:
    case KEY_TYPE_SIZE:
        return print_number(spec, FIELD(uint64_t));
    case KEY_TYPE_STRING:
    case KEY_TYPE_PATH:
        return print_text(FIELD(const char *));
    case KEY_TYPE_SWITCH:
        return json_string(spec->choices[FIELD(bool)]);
    case KEY_TYPE_ENUM:
        return json_string(spec->choices[FIELD(unsigned)]);
    case KEY_TYPE_FILE:
        return print_text(FIELD(struct config_file).path);
    case KEY_TYPE_SECRET_FILE:
        return print_secret_path(parser, spec, written);
    case KEY_TYPE_ADDRESS:
        return print_address(&FIELD(struct address));
    case KEY_TYPE_STRINGS:
        return FIELD(struct config_texts).items ? print_texts(FIELD(struct config_texts))
                                                : json_null();
    default:
        if (written && !json_is_null(written))
            return json_deep_copy(written);
        return spec->default_json
                   ? json_load_text(text_from(spec->default_json), JSON_DECODE_ANY, NULL)
                   : json_null();
    }
}

/* NOLINTBEGIN(misc-no-recursion): the depth is limited by the table. */

static json_t *print_object(struct config_parser *parser, const struct key_spec *members,
                            const json_t *written, const char *base);

static json_t *print_objects(struct config_parser *parser, const struct key_spec *spec,
                             const json_t *written, const char *base)
{
    size_t count = *(const size_t *)(base + spec->count_offset);
    json_t *list = count > 0 || spec->default_json ? json_array() : json_null();
    int failed = 0;
    for (size_t i = 0; i < count; i++) {
        size_t mark = config_enter_item(parser, i);
        failed |= json_array_append_new(list, print_object(parser, spec->members,
                                                           json_array_get(written, i),
                                                           FIELD(char *) + i * spec->item_bytes));
        parser->key[mark] = '\0';
    }
    if (failed)
        json_decref(list);
    return failed ? NULL : list;
}

static json_t *print_key(struct config_parser *parser, const struct key_spec *spec,
                         const json_t *written, const char *base)
{
    if (spec->type == KEY_TYPE_OBJECTS)
        return print_objects(parser, spec, written, base);
    if (spec->type != KEY_TYPE_OBJECT)
        return print_value(parser, spec, written, base);
    return json_is_object(written) || spec->default_json
               ? print_object(parser, spec->members, written, base)
               : json_null();
}

static json_t *print_object(struct config_parser *parser, const struct key_spec *members,
                            const json_t *written, const char *base)
{
    json_t *object = json_object();
    int failed = 0;
    for (const struct key_spec *spec = members; spec->name; spec++) {
        if (spec->type == KEY_TYPE_IGNORED)
            continue;
        size_t mark = config_enter(parser, spec->name);
        failed |= json_object_set_new(
            object, spec->name,
            print_key(parser, spec, json_object_get(written, spec->name), base));
        parser->key[mark] = '\0';
    }
    if (failed)
        json_decref(object);
    return failed ? NULL : object;
}

/* NOLINTEND(misc-no-recursion) */

char *config_print(struct config *config, struct error *error)
{
    struct config_parser parser = {.store = container_of(config, struct config_store, config),
                                   .error = error,
                                   .name = "configuration"};
    json_t *written = config_parse_input(&parser);
    json_t *effective =
        written ? print_object(&parser, config_keys, written, (const char *)config) : NULL;
    char *text = effective ? json_dumps(effective, JSON_INDENT(2)) : NULL;
    if (!text)
        error_set(error, ERROR_UNAVAILABLE,
                  "cannot print the configuration: a path is not UTF-8, or memory ran out");
    json_decref(effective);
    json_decref(written);
    return text;
}
