/* Walks the JSON together with the table of keys. It descends into nested objects, rejects unknown
 * keys and applies defaults. The depth of recursion is limited by the table, not by the input. */
#include "base/config/parser.h"

#include "base/util/did_you_mean.h"
#include "base/util/json_load.h"

#include <assert.h>

/* NOLINTBEGIN(misc-no-recursion) */

const struct key_spec *config_find_key(const struct key_spec *members, struct text name)
{
    for (; members && members->name; members++)
        if (text_equals(text_from(members->name), name))
            return members;
    return NULL;
}

/* Searches the whole table for a key with this name, and appends its full path to `path`. */
static bool find_anywhere(const struct key_spec *members, const char *name, struct buffer *path)
{
    size_t length = path->length;
    if (config_find_key(members, text_from(name))) {
        buffer_append_text(path, text_from(name));
        return true;
    }
    for (; members && members->name; members++) {
        buffer_printf(path, "%s%s.", members->name, members->type == KEY_TYPE_OBJECTS ? "[]" : "");
        if (find_anywhere(members->members, name, path))
            return true;
        path->length = length;
    }
    return false;
}

static bool fail_unknown(struct config_parser *parser, const struct key_spec *members,
                         const char *name)
{
    struct did_you_mean did_you_mean = {.word = name};
    for (const struct key_spec *member = members; member->name; member++)
        did_you_mean_offer(&did_you_mean, member->name);
    struct text rest = text_from(name), first;
    bool dotted = text_split(&rest, '.', &first) && rest.length > 0 && text_is_printable(rest) &&
                  config_find_key(members, first);

    struct buffer advice = {0}, path = {0};
    if (dotted) {
        buffer_printf(&advice, "nest it, as in {\"%.*s\": {\"%.*s\": ...}}", TEXT_FORMAT(first),
                      TEXT_FORMAT(rest));
    } else if (did_you_mean.best) {
        buffer_printf(&advice, "did you mean \"%s\"?", did_you_mean.best);
    } else if (find_anywhere(config_keys, name, &path)) {
        buffer_printf(&advice, "did you mean %.*s?", TEXT_FORMAT(buffer_text(&path)));
    } else {
        buffer_append_text(&advice, TEXT("the keys here are"));
        for (const struct key_spec *member = members; member->name; member++)
            buffer_printf(&advice, " %s%s", member->name, member[1].name ? "," : "");
    }
    config_enter(parser, name);
    config_fail(parser, "unknown key; %.*s", TEXT_FORMAT(buffer_text(&advice)));
    buffer_free(&advice);
    buffer_free(&path);
    return false;
}

static bool read_objects(struct config_parser *parser, const struct key_spec *spec, json_t *list,
                         char *base)
{
    if (!config_check_length(parser, spec, list))
        return false;
    size_t count = json_array_size(list);
    char *items = config_allocate(parser, count * spec->item_bytes);
    if (!items)
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t mark = config_enter_item(parser, i);
        json_t *item = json_array_get(list, i);
        if (!json_is_object(item))
            return config_fail(parser, "must be an object, as in %s",
                               spec->example ? spec->example : spec->default_json);
        if (!config_read_object(parser, spec->members, item, items + i * spec->item_bytes))
            return false;
        parser->key[mark] = '\0';
    }
    memcpy(base + spec->offset, &items, sizeof items);
    memcpy(base + spec->count_offset, &count, sizeof count);
    return true;
}

static bool read_key(struct config_parser *parser, const struct key_spec *spec, json_t *value,
                     char *base)
{
    if (spec->type == KEY_TYPE_OBJECTS)
        return read_objects(parser, spec, value, base);
    if (spec->type != KEY_TYPE_OBJECT)
        return config_expand(parser, spec, value) &&
               config_read_value(parser, spec, value, base + spec->offset);
    return json_is_object(value) ? config_read_object(parser, spec->members, value, base)
                                 : config_fail_type(parser, spec, value);
}

static bool read_default(struct config_parser *parser, const struct key_spec *spec, char *base)
{
    if (spec->required)
        return config_fail(parser, "is missing. %s", spec->help);
    if (!spec->default_json)
        return true;
    json_t *value = json_load_text(text_from(spec->default_json), JSON_DECODE_ANY, NULL);
    bool ok = value ? read_key(parser, spec, value, base) : config_fail(parser, "out of memory");
    json_decref(value);
    return ok;
}

bool config_read_object(struct config_parser *parser, const struct key_spec *members,
                        json_t *object, void *base)
{
    assert(members);
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!config_find_key(members, text_from(name)))
            return fail_unknown(parser, members, name);

    for (const struct key_spec *spec = members; spec->name; spec++) {
        size_t mark = config_enter(parser, spec->name);
        size_t files_before = parser->files.length;
        value = json_object_get(object, spec->name);
        bool absent = !value || json_is_null(value);
        if (!(absent ? read_default(parser, spec, base) : read_key(parser, spec, value, base)))
            return false;
        parser->key[mark] = '\0';
        if (spec->master_only) {
            json_object_del(object, spec->name);
            parser->files.length = files_before;
        }
    }
    return true;
}

/* NOLINTEND(misc-no-recursion) */
