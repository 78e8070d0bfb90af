/* A hash function with a secret key, so that clients cannot choose colliding inputs, and a hash
 * table whose nodes are embedded in the caller's structs. */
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

/* A zeroed struct is an empty table. An insert or a removal resizes it by a few buckets at most, so
 * neither stalls on a large table. The owner must limit `count`, and owns the nodes. */
struct hash_table {
    struct hash_node **buckets;
    size_t bucket_count; /* buckets in use */
    size_t capacity;     /* buckets allocated */
    size_t mask;         /* one less than the smallest power of two that holds bucket_count */
    size_t count;
};

/* These iterate over the nodes that have a given hash, and return NULL after the last. An
 * insert or a removal may reorder the nodes, so start again after one. */
struct hash_node *hash_table_first(const struct hash_table *table, uint64_t hash);
struct hash_node *hash_table_next(const struct hash_node *node);

/* Returns the node with this hash for which `key_of` returns `key`, or NULL. */
static inline struct hash_node *hash_table_find(const struct hash_table *table, uint64_t hash,
                                                struct text key,
                                                struct text (*key_of)(const struct hash_node *))
{
    struct hash_node *node = hash_table_first(table, hash);
    while (node && !text_equals(key_of(node), key))
        node = hash_table_next(node);
    return node;
}

/* Returns false if memory ran out. The node is then not in the table. */
bool hash_table_insert(struct hash_table *table, struct hash_node *node, uint64_t hash);
void hash_table_remove(struct hash_table *table, struct hash_node *node);

/* Calls `release` for each node, unless `release` is NULL, and leaves the table empty. */
void hash_table_free(struct hash_table *table, void (*release)(struct hash_node *));
