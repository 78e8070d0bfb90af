/* A worker's copy of the revocations in force. The master bounds how many there are. */
#pragma once

#include "base/util/hash_table.h"

struct denylist {
    struct hash_key key;
    struct hash_table table;
    size_t sweep_at; /* lapsed entries are dropped when the table has grown to this */
};

/* False if the kernel gave no random key. */
bool denylist_init(struct denylist *list);
void denylist_free(struct denylist *list);

/* Times are wall times; `issued_by` is in seconds. A later revocation of a subject never shortens
 * an earlier one. False without memory. */
bool denylist_add(struct denylist *list, struct text subject, uint64_t issued_by, uint64_t until_ms,
                  uint64_t now_ms);

/* `issued` is in seconds: 0 for a token that does not say. */
bool denylist_refuses(const struct denylist *list, struct text subject, uint64_t issued,
                      uint64_t now_ms);
