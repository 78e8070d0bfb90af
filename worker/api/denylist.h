/* A worker's copy of the revocations that are in force. The master limits how many there are. */
#pragma once

#include "base/util/hash_table.h"

struct denylist {
    struct hash_key key;
    struct hash_table table;
    size_t sweep_at; /* expired entries are removed when the table reaches this size */
};

/* Returns false if the kernel gives no random key. */
bool denylist_init(struct denylist *list);
void denylist_free(struct denylist *list);

/* Until the wall time `until_ms`, refuses the subject's tokens that were issued in or before the
 * Unix second `issued_by`, or that do not say when they were issued. A later revocation of a
 * subject never shortens an earlier one. Returns false if memory runs out. */
bool denylist_add(struct denylist *list, struct text subject, uint64_t issued_by, uint64_t until_ms,
                  uint64_t now_ms);

/* `issued` is in Unix seconds, and is 0 for a token that does not say when it was issued. */
bool denylist_refuses(const struct denylist *list, struct text subject, uint64_t issued,
                      uint64_t now_ms);
