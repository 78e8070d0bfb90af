/* Each key is in a hash table, for lookup, and in a list from oldest to newest, for expiry. */
#include "broker/publish/idempotency_keys.h"

#include "base/util/clock.h"

#include <stdlib.h>

struct entry {
    struct hash_node node;
    struct list link;
    struct idempotency_match match;
    uint64_t time_us;
    uint32_t length;
    char key[];
};

void idempotency_keys_init(struct idempotency_keys *keys, const struct hash_key *key)
{
    *keys = (struct idempotency_keys){.hash_key = *key};
    list_init(&keys->by_age);
}

static void free_entry(struct hash_node *node)
{
    free(container_of(node, struct entry, node));
}

void idempotency_keys_free(struct idempotency_keys *keys)
{
    hash_table_free(&keys->by_key, free_entry);
}

static struct text key_of(const struct hash_node *node)
{
    const struct entry *entry = container_of(node, struct entry, node);
    return (struct text){entry->key, entry->length};
}

static struct entry *find(const struct idempotency_keys *keys, struct text key, uint64_t hash)
{
    struct hash_node *node = hash_table_find(&keys->by_key, hash, key, key_of);
    return node ? container_of(node, struct entry, node) : NULL;
}

static void forget(struct idempotency_keys *keys, struct entry *entry)
{
    hash_table_remove(&keys->by_key, &entry->node);
    list_remove(&entry->link);
    free(entry);
}

static bool is_expired(uint64_t time_us, uint64_t now_us)
{
    return clock_since(now_us, time_us) / 1000 >= IDEMPOTENCY_WINDOW_MS;
}

bool idempotency_keys_find(const struct idempotency_keys *keys, struct text key, uint64_t now_us,
                           struct idempotency_match *out)
{
    const struct entry *entry = find(keys, key, hash_text(&keys->hash_key, key));
    if (!entry || is_expired(entry->time_us, now_us))
        return false;
    *out = entry->match;
    return true;
}

bool idempotency_keys_add(struct idempotency_keys *keys, const struct record *record)
{
    if (!record->key.bytes)
        return true;
    /* Expire up to two keys for each one added. That keeps up with any publish rate, and also works
     * during recovery, when the periodic sweep is not running. */
    idempotency_keys_expire(keys, record->time_us, 2);
    uint64_t hash = hash_text(&keys->hash_key, record->key);
    struct entry *entry = find(keys, record->key, hash);
    if (entry)
        forget(keys, entry);

    entry = malloc(sizeof *entry + record->key.length);
    if (!entry)
        return false;
    entry->match = (struct idempotency_match){record->position, record->digest};
    entry->time_us = record->time_us;
    entry->length = (uint32_t)record->key.length;
    memcpy(entry->key, record->key.bytes, record->key.length);
    if (!hash_table_insert(&keys->by_key, &entry->node, hash)) {
        free(entry);
        return false;
    }
    list_append(&keys->by_age, &entry->link);
    return true;
}

void idempotency_keys_remove(struct idempotency_keys *keys, const struct record *record)
{
    if (!record->key.bytes)
        return;
    struct entry *entry = find(keys, record->key, hash_text(&keys->hash_key, record->key));
    if (entry && entry->match.position == record->position)
        forget(keys, entry);
}

void idempotency_keys_expire(struct idempotency_keys *keys, uint64_t now_us, size_t budget)
{
    list_for_each (link, &keys->by_age) {
        struct entry *entry = container_of(link, struct entry, link);
        if (budget-- == 0 || !is_expired(entry->time_us, now_us))
            return;
        forget(keys, entry);
    }
}
