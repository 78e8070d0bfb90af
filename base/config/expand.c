/* Replaces ${NAME} with an environment variable, and a leading ~/ with the home folder. The JSON is
 * changed in place, so the bundle holds the results and a worker expands nothing. */
#include "base/config/parser.h"

#include <stdlib.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"
#define MAX_NAME_BYTES 127
#define MAX_EXPANDED_BYTES (1u << 20)

size_t config_reference_length(const char *string)
{
    if (strncmp(string, "${", 2) != 0)
        return 0;
    size_t name = strspn(string + 2, NAME_CHARACTERS);
    return name > 0 && name <= MAX_NAME_BYTES && string[2 + name] == '}' ? name + 3 : 0;
}

static bool append_variable(struct config_parser *parser, struct text reference, struct buffer *out)
{
    char name[MAX_NAME_BYTES + 1] = {0};
    memcpy(name, reference.bytes + 2, reference.length - 3);
    struct text value = text_from(getenv(name));
    if (!value.bytes)
        return config_fail(parser, "the environment variable %s is not set", name);
    if (!text_is_utf8(value))
        return config_fail(parser, "the environment variable %s is not UTF-8", name);
    if (out->length + value.length > MAX_EXPANDED_BYTES)
        return config_fail(parser, "is too long with the environment variable %s in it", name);
    buffer_append_text(out, value);
    return true;
}

static bool expand_variables(struct config_parser *parser, const char *at, struct buffer *out)
{
    while (*at) {
        size_t length = config_reference_length(at);
        if (length > 0) {
            if (!append_variable(parser, (struct text){at, length}, out))
                return false;
            at += length;
        } else if (strncmp(at, "$${", 3) == 0) {
            buffer_append_text(out, TEXT("${"));
            at += 3;
        } else if (strncmp(at, "${", 2) == 0) {
            return config_fail(parser, "has a \"${\" that does not start ${NAME}; a variable takes "
                                       "no default, and \"$${\" writes \"${\"");
        } else {
            buffer_append(out, at++, 1);
        }
    }
    return true;
}

/* A generated password may hold any characters, so a secret is expanded only if all of it has the
 * form ${...} or $${...}. */
static bool is_literal_secret(const char *secret)
{
    const char *end = strchr(secret, '}');
    return !end || end[1] != '\0' ||
           (strncmp(secret, "${", 2) != 0 && strncmp(secret, "$${", 3) != 0);
}

static bool is_path(enum key_type type)
{
    return type == KEY_TYPE_PATH || type == KEY_TYPE_FILE || type == KEY_TYPE_SECRET_FILE;
}

/* If the path starts with ~/, appends the home folder and moves *rest past the tilde. */
static bool expand_home(struct config_parser *parser, const struct key_spec *spec,
                        const char **rest, struct buffer *out)
{
    const char *start = spec->type == KEY_TYPE_ADDRESS ? "unix:~/" : "~/";
    if ((!is_path(spec->type) && spec->type != KEY_TYPE_ADDRESS) ||
        !text_starts_with(text_from(*rest), text_from(start)))
        return true;
    size_t before_tilde = strlen(start) - strlen("~/");
    buffer_append(out, *rest, before_tilde);
    *rest += before_tilde + 1;
    return append_variable(parser, TEXT("${HOME}"), out);
}

static bool expand_string(struct config_parser *parser, const struct key_spec *spec, json_t *value)
{
    const char *string = json_string_value(value);
    if (!string || !strpbrk(string, "$~") ||
        (spec->type == KEY_TYPE_SECRET && is_literal_secret(string)))
        return true;
    struct buffer out = {0};
    bool ok = expand_home(parser, spec, &string, &out) && expand_variables(parser, string, &out);
    if (ok && !out.failed && out.length == 0)
        ok = config_fail(parser, "%s is empty; give the variable a value", string);
    if (ok && (out.failed || json_string_setn(value, out.bytes, out.length) != 0))
        ok = config_fail(parser, "out of memory");
    buffer_free(&out);
    return ok;
}

bool config_expand(struct config_parser *parser, const struct key_spec *spec, json_t *value)
{
    if (parser->is_expanded || spec->type == KEY_TYPE_IGNORED)
        return true;
    for (size_t i = 0; i < json_array_size(value); i++) {
        size_t mark = config_enter_item(parser, i);
        if (!expand_string(parser, spec, json_array_get(value, i)))
            return false;
        parser->key[mark] = '\0';
    }
    return expand_string(parser, spec, value);
}
