/* Builds the names of the keys. */
#include "broker/cluster/key_names.h"

bool key_names_init(struct key_names *keys, const char *stream, uint64_t node_id)
{
    static const char *const suffixes[] = {
#define X(symbol, suffix) suffix,
        KEY_NAMES(X)
#undef X
    };
    bool failed = false;
    for (size_t i = 0; i < KEY_NAME_COUNT; i++) {
        buffer_printf(&keys->names[i], "%s%s", stream, suffixes[i]);
        if (i == KEY_NODE)
            buffer_append_decimal(&keys->names[i], node_id);
        failed = failed || keys->names[i].failed;
    }
    return !failed;
}

void key_names_free(struct key_names *keys)
{
    for (size_t i = 0; i < KEY_NAME_COUNT; i++)
        buffer_free(&keys->names[i]);
}
