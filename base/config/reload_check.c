/* Decides whether a new config can replace the current one without a restart. */
#include "base/config/keys.h"

#include <assert.h>

#define FIELD(type, base) (*(type const *)((const char *)(base) + spec->offset))

static bool same_string(const char *a, const char *b)
{
    return text_equals(text_from(a), text_from(b));
}

bool config_same_texts(struct config_texts a, struct config_texts b)
{
    for (size_t i = 0; i < a.count && i < b.count; i++)
        if (!text_equals(a.items[i], b.items[i]))
            return false;
    return a.count == b.count;
}

static bool same_value(const struct key_spec *spec, const void *a, const void *b)
{
    switch (spec->type) {
    case KEY_TYPE_BOOLEAN:
        return FIELD(bool, a) == FIELD(bool, b);
    case KEY_TYPE_COUNT:
    case KEY_TYPE_SIZE:
    case KEY_TYPE_WORKERS:
    case KEY_TYPE_DURATION:
        return FIELD(uint64_t, a) == FIELD(uint64_t, b);
    case KEY_TYPE_STRING:
    case KEY_TYPE_PATH:
        return same_string(FIELD(const char *, a), FIELD(const char *, b));
    case KEY_TYPE_FILE:
        /* Compare only the paths, so that a renewed Redis certificate does not block a reload. */
        return same_string(FIELD(struct config_file, a).path, FIELD(struct config_file, b).path);
    case KEY_TYPE_SECRET:
    case KEY_TYPE_SECRET_FILE:
        return text_equals(FIELD(struct text, a), FIELD(struct text, b));
    case KEY_TYPE_ADDRESS:
        return address_equals(&FIELD(struct address, a), &FIELD(struct address, b));
    case KEY_TYPE_STRINGS:
        return config_same_texts(FIELD(struct config_texts, a), FIELD(struct config_texts, b));
    default:
        assert(!"no key of this type needs a restart");
        return false;
    }
}

static bool refuse(struct error *error, const char *section, const char *name, bool upgrade_applies)
{
    return error_set(
        error, ERROR_RESTART_REQUIRED,
        "%s%s%s: changing this needs a restart%s; do that, or undo the change and reload", section,
        section[0] ? "." : "", name, upgrade_applies ? ", or `ssectl upgrade`" : "");
}

static bool same_listeners(const struct config *a, const struct config *b)
{
    for (size_t i = 0; i < a->listener_count && i < b->listener_count; i++)
        if (!address_equals(&a->listeners[i].address, &b->listeners[i].address))
            return false;
    return a->listener_count == b->listener_count;
}

bool config_can_reload(const struct config *current, const struct config *next, struct error *error)
{
    if (!same_listeners(current, next))
        return error_set(error, ERROR_RESTART_REQUIRED,
                         "listen[].address: changing the addresses, or only their order, needs a "
                         "restart, or `ssectl upgrade`; do that, or undo the change and reload");
    for (const struct key_spec *key = config_keys; key->name; key++) {
        if (key->type != KEY_TYPE_OBJECT) {
            if (key->needs_restart && !same_value(key, current, next))
                return refuse(error, "", key->name, key->upgrade_applies);
            continue;
        }
        for (const struct key_spec *member = key->members; member->name; member++)
            if ((key->needs_restart || member->needs_restart) && !same_value(member, current, next))
                return refuse(error, key->name, member->name,
                              key->upgrade_applies || member->upgrade_applies);
    }
    return true;
}
