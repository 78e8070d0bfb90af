/* Applies each KEY=VALUE of --set to the parsed JSON, before any key is read. An override is
 * therefore checked exactly like the same value in the file.
 *
 * A key is a path such as "history.max_bytes" or "listen[0].address". The key's type decides how
 * the value is read, so that the secret 12345 and the address [::1]:80 need no JSON quotes. */
#include "base/config/parser.h"

#include "base/util/json_load.h"

/* The place in the JSON that a key's path has reached. */
struct place {
    const struct key_spec *spec; /* NULL for an unknown key, which walk.c will report */
    json_t *parent;
    struct text name; /* absent if `parent` is a list */
    size_t index;
};

static json_t *get(const struct place *place)
{
    return place->name.bytes
               ? json_object_getn(place->parent, place->name.bytes, place->name.length)
               : json_array_get(place->parent, place->index);
}

/* Takes ownership of `value`, which is NULL if memory ran out. */
static bool put(struct config_parser *parser, const struct place *place, json_t *value)
{
    int failed;
    if (place->name.bytes)
        failed = json_object_setn_new(place->parent, place->name.bytes, place->name.length, value);
    else if (place->index < json_array_size(place->parent))
        failed = json_array_set_new(place->parent, place->index, value);
    else
        failed = json_array_append_new(place->parent, value);
    return !failed || config_fail(parser, "out of memory");
}

/* Moves one step down, and creates the object or list on the way if the file lacks it. */
static bool descend(struct config_parser *parser, struct place *place, struct text step)
{
    uint64_t index = 0;
    bool is_index = text_to_u64(step, &index);
    const struct key_spec *spec = place->spec;
    if (!is_index && place->name.bytes && spec && spec->type == KEY_TYPE_OBJECTS)
        return config_fail(parser, "%s is a list; name an entry, as in %s[0].%.*s", spec->name,
                           spec->name, TEXT_FORMAT(step));
    json_t *child = get(place);
    if (!child || json_is_null(child)) {
        child = is_index ? json_array() : json_object();
        if (!put(parser, place, child))
            return false;
    }
    if (is_index ? !json_is_array(child) : !json_is_object(child))
        return config_fail(parser, "what comes before %.*s is not %s", TEXT_FORMAT(step),
                           is_index ? "a list" : "an object");
    if (index > json_array_size(child))
        return config_fail(parser, "skips an entry; the list's next entry is [%zu]",
                           json_array_size(child));
    if (is_index)
        *place = (struct place){spec, child, TEXT_ABSENT, index};
    else
        *place = (struct place){config_find_key(spec ? spec->members : NULL, step), child, step, 0};
    return true;
}

/* Takes the next name or index from a path. Returns an empty text at the end. */
static struct text next_step(const char **path)
{
    *path += strspn(*path, ".[]");
    struct text step = {*path, strcspn(*path, ".[]=")};
    *path += step.length;
    return step;
}

static json_t *split_at_commas(struct text rest)
{
    json_t *list = json_array();
    for (struct text item; list && rest.length > 0 && text_split(&rest, ',', &item);) {
        item = text_trim(item);
        if (json_array_append_new(list, json_stringn(item.bytes, item.length)) != 0) {
            json_decref(list);
            return NULL;
        }
    }
    return list;
}

static bool put_value(struct config_parser *parser, const struct place *place, const char *written)
{
    enum key_type type = place->spec ? place->spec->type : KEY_TYPE_STRING;
    bool has_members = place->spec && place->spec->members;
    bool is_list = place->name.bytes && (type == KEY_TYPE_STRINGS || type == KEY_TYPE_PROXIES);
    json_t *value = json_load_text(text_from(written), CONFIG_JSON_FLAGS, NULL);
    if (json_is_null(value) || json_is_string(value) || (value && has_members) ||
        (is_list && json_is_array(value)))
        return put(parser, place, value);
    json_decref(value);
    if (has_members || (is_list && written[0] == '['))
        return config_fail(parser, "the value is not valid JSON; put it in single quotes, so that "
                                   "the shell keeps its double quotes");
    return put(parser, place, is_list ? split_at_commas(text_from(written)) : json_string(written));
}

static bool apply(struct config_parser *parser, json_t *root, const char *setting)
{
    const char *equals = strchr(setting, '='), *path = setting;
    struct text step = next_step(&path);
    if (!equals || step.length == 0 || !text_is_utf8(text_from(setting)) ||
        !text_is_printable((struct text){setting, (size_t)(equals - setting)}))
        return config_fail(parser, "write KEY=VALUE in UTF-8, as in log.level=debug");
    size_t key_length = min_u64((size_t)(equals - setting), sizeof parser->key - 1);
    memcpy(parser->key, setting, key_length);
    parser->key[key_length] = '\0';

    struct place place = {config_find_key(config_keys, step), root, step, 0};
    while ((step = next_step(&path)).length > 0)
        if (!descend(parser, &place, step))
            return false;
    return put_value(parser, &place, equals + 1);
}

bool config_apply_overrides(struct config_parser *parser, json_t *root)
{
    const char *name = parser->name;
    parser->name = "--set";
    struct text rest = parser->store->source.overrides, setting;
    while (rest.length > 0 && text_split(&rest, '\0', &setting)) {
        if (!apply(parser, root, setting.bytes))
            return false;
        parser->key[0] = '\0';
    }
    parser->name = name;
    return true;
}

bool config_key_is_overridden(const struct config_parser *parser)
{
    struct text rest = parser->store->source.overrides, setting;
    while (parser->key[0] && rest.length > 0 && text_split(&rest, '\0', &setting)) {
        const char *overridden = setting.bytes, *key = parser->key;
        struct text step;
        do
            step = next_step(&overridden);
        while (step.length > 0 && text_equals(step, next_step(&key)));
        if (step.length == 0)
            return true;
    }
    return false;
}
