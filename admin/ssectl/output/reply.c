/* Looks up fields in the broker's JSON replies. */
#include "admin/ssectl/output/reply.h"

#include "base/util/json_load.h"

json_t *reply_parse(struct text line)
{
    json_t *reply = json_load_text(line, JSON_ALLOW_NUL, NULL);
    if (json_is_object(reply))
        return reply;
    json_decref(reply);
    return NULL;
}

json_t *reply_get(const json_t *reply, const char *path)
{
    json_t *value = NULL;
    struct text rest = text_from(path), name;
    for (; text_split(&rest, '.', &name); reply = value)
        value = json_object_getn(reply, name.bytes, name.length);
    return value;
}

uint64_t reply_number(const json_t *reply, const char *path)
{
    json_int_t number = json_integer_value(reply_get(reply, path));
    return number > 0 ? (uint64_t)number : 0;
}

const char *reply_string(const json_t *reply, const char *path)
{
    const char *string = json_string_value(reply_get(reply, path));
    return string ? string : "";
}

bool reply_is_true(const json_t *reply, const char *path)
{
    const json_t *value = reply_get(reply, path);
    return json_is_true(value);
}

enum style reply_verdict_style(const json_t *stream)
{
    const char *verdict = reply_string(stream, "verdict");
    if (strcmp(verdict, "leaked") == 0)
        return STYLE_BAD;
    return strcmp(verdict, "stuck") == 0 ? STYLE_WARNING : STYLE_PLAIN;
}
