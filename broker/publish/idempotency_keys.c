/* Idempotency keys: a hash table, and a list from the oldest to the newest. */
#include "broker/publish/idempotency_keys.h"

#include "base/util/clock.h"

#include <stdlib.h>

struct entry {
    struct hash_node node;
    struct list link;
    struct dedup_match match;
    uint64_t time_us;
    uint32_t length;
    char key[];
};

void dedup_init(struct dedup *dedup, const struct hash_key *key)
{
    *dedup = (struct dedup){.key = *key};
    list_init(&dedup->by_age);
}

static void free_entry(struct hash_node *node)
{
    free(container_of(node, struct entry, node));
}

void dedup_free(struct dedup *dedup)
{
    shards_free(&dedup->shards, free_entry);
}

static struct entry *find(const struct dedup *dedup, struct text key, uint64_t hash)
{
    struct hash_node *node = hash_table_first(&dedup->shards.tables[shard_of(hash)], hash);
    for (; node; node = hash_table_next(node)) {
        struct entry *entry = container_of(node, struct entry, node);
        if (text_equals((struct text){entry->key, entry->length}, key))
            return entry;
    }
    return NULL;
}

static void forget(struct dedup *dedup, struct entry *entry)
{
    hash_table_remove(&dedup->shards.tables[shard_of(entry->node.hash)], &entry->node);
    list_remove(&entry->link);
    free(entry);
}

static bool is_expired(uint64_t time_us, uint64_t now_us)
{
    return clock_since(now_us, time_us) / 1000 >= DEDUP_WINDOW_MS;
}

bool dedup_find(const struct dedup *dedup, struct text key, uint64_t now_us,
                struct dedup_match *out)
{
    const struct entry *entry = find(dedup, key, hash_text(&dedup->key, key));
    if (!entry || is_expired(entry->time_us, now_us))
        return false;
    *out = entry->match;
    return true;
}

bool dedup_add(struct dedup *dedup, const struct record *record)
{
    if (!record->key.bytes)
        return true;
    /* Expiring two for each one added keeps up with any rate, at start-up too. */
    dedup_expire(dedup, record->time_us, 2);
    uint64_t hash = hash_text(&dedup->key, record->key);
    struct entry *entry = find(dedup, record->key, hash);
    if (entry)
        forget(dedup, entry);

    entry = malloc(sizeof *entry + record->key.length);
    if (!entry)
        return false;
    entry->match = (struct dedup_match){record->position, record->digest};
    entry->time_us = record->time_us;
    entry->length = (uint32_t)record->key.length;
    memcpy(entry->key, record->key.bytes, record->key.length);
    if (!hash_table_insert(&dedup->shards.tables[shard_of(hash)], &entry->node, hash)) {
        free(entry);
        return false;
    }
    list_append(&dedup->by_age, &entry->link);
    return true;
}

void dedup_remove(struct dedup *dedup, const struct record *record)
{
    if (!record->key.bytes)
        return;
    struct entry *entry = find(dedup, record->key, hash_text(&dedup->key, record->key));
    if (entry && entry->match.position == record->position)
        forget(dedup, entry);
}

void dedup_expire(struct dedup *dedup, uint64_t now_us, size_t budget)
{
    list_for_each (link, &dedup->by_age) {
        struct entry *entry = container_of(link, struct entry, link);
        if (budget-- == 0 || !is_expired(entry->time_us, now_us))
            return;
        forget(dedup, entry);
    }
}
