/* Idempotency keys. A key is kept for ten minutes, and no longer than its event, so the size of the
 * history bounds the table. */
#pragma once

#include "base/util/list.h"
#include "broker/publish/shards.h"
#include "shm/log/record.h"

#define DEDUP_WINDOW_MS 600000

struct dedup {
    struct hash_key key;
    struct shards shards;
    struct list by_age;
};

struct dedup_match {
    uint64_t position; /* of the event */
    uint64_t digest;
};

void dedup_init(struct dedup *dedup, const struct hash_key *key);
void dedup_free(struct dedup *dedup);

bool dedup_find(const struct dedup *dedup, struct text key, uint64_t now_us,
                struct dedup_match *out);

/* Both pass over records with no key. Adding is false without memory. */
bool dedup_add(struct dedup *dedup, const struct record *record);
void dedup_remove(struct dedup *dedup, const struct record *record);

/* Frees up to `budget` keys that are too old. */
void dedup_expire(struct dedup *dedup, uint64_t now_us, size_t budget);
