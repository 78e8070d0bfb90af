/* A keyed hash, so that outsiders cannot choose collisions, and an intrusive table over it. */
#pragma once

#include "base/util/text.h"

struct hash_key {
    uint64_t words[2];
};

/* SipHash-1-3. The result is the same on every platform, so it may be stored. */
uint64_t hash_text(const struct hash_key *key, struct text text);

struct hash_node {
    struct hash_node *next;
    uint64_t hash;
};

/* All zeros is an empty table. It grows and shrinks a few buckets at a time (linear hashing), so no
 * single call rehashes it. The owner bounds `count` and owns the nodes. */
struct hash_table {
    struct hash_node **buckets;
    size_t bucket_count; /* in use */
    size_t capacity;     /* allocated */
    size_t mask;         /* one less than the smallest power of two that holds bucket_count */
    size_t count;
};

/* The nodes with this hash: the first, then each next one, then NULL. */
struct hash_node *hash_table_first(const struct hash_table *table, uint64_t hash);
struct hash_node *hash_table_next(const struct hash_node *node);

/* The node with this hash for which `key_of` returns `key`; or NULL. */
static inline struct hash_node *hash_table_find(const struct hash_table *table, uint64_t hash,
                                                struct text key,
                                                struct text (*key_of)(const struct hash_node *))
{
    struct hash_node *node = hash_table_first(table, hash);
    while (node && !text_equals(key_of(node), key))
        node = hash_table_next(node);
    return node;
}

/* False if memory ran out; the node is then not in the table. */
bool hash_table_insert(struct hash_table *table, struct hash_node *node, uint64_t hash);
void hash_table_remove(struct hash_table *table, struct hash_node *node);

/* Calls `keep` for each node, and unlinks those for which it returns false; it may free them. */
void hash_table_filter(struct hash_table *table, bool (*keep)(struct hash_node *, void *context),
                       void *context);

/* Calls `release`, unless NULL, for each node, and leaves an empty table. */
void hash_table_free(struct hash_table *table, void (*release)(struct hash_node *));
