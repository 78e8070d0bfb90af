/* The idempotency keys of recent events. A key is kept for ten minutes, but no longer than its
 * event, so the size of the history bounds the table. */
#pragma once

#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "broker/topics/topic_table.h"

struct idempotency_keys {
    struct hash_key hash_key;
    struct hash_table by_key;
    struct list by_age;
};

void idempotency_keys_init(struct idempotency_keys *keys, const struct hash_key *key);
void idempotency_keys_free(struct idempotency_keys *keys);

bool idempotency_keys_find(const struct idempotency_keys *keys, struct text key, uint64_t now_us,
                           struct idempotency_match *out);

/* Both ignore a record that has no key. Adding returns false if out of memory. */
bool idempotency_keys_add(struct idempotency_keys *keys, const struct record *record);
void idempotency_keys_remove(struct idempotency_keys *keys, const struct record *record);

/* Frees up to `budget` keys that are too old. */
void idempotency_keys_expire(struct idempotency_keys *keys, uint64_t now_us, size_t budget);
