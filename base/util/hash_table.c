/* SipHash-1-3, and a chained hash table that resizes by linear hashing.
 *
 * A node's bucket is chosen by the low bits of its hash. The table grows by adding one bucket at
 * the end, and moving into it the nodes of the one older bucket whose index differs only in the top
 * bit. It shrinks by merging the last bucket back. An insert adds at most two buckets and a removal
 * merges at most eight, so neither has to rehash the whole table. */
#include "base/util/hash_table.h"

#include <endian.h>
#include <stdlib.h>

#define LEAST_BUCKETS 16

static uint64_t rotate(uint64_t word, int bits)
{
    return word << bits | word >> (64 - bits);
}

static inline void sip_round(uint64_t v[4])
{
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotate(v[1], 13) ^ v[0];
    v[3] = rotate(v[3], 16) ^ v[2];
    v[0] = rotate(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotate(v[1], 17) ^ v[2];
    v[3] = rotate(v[3], 21) ^ v[0];
    v[2] = rotate(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word)
{
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

uint64_t hash_text(const struct hash_key *key, struct text text)
{
    uint64_t v[4] = {key->words[0] ^ 0x736f6d6570736575, key->words[1] ^ 0x646f72616e646f6d,
                     key->words[0] ^ 0x6c7967656e657261, key->words[1] ^ 0x7465646279746573};
    uint64_t last = (uint64_t)text.length << 56;
    for (uint64_t word; text.length >= sizeof word; text = text_skip(text, sizeof word)) {
        memcpy(&word, text.bytes, sizeof word);
        sip_absorb(v, le64toh(word));
    }
    for (size_t i = 0; i < text.length; i++)
        last |= (uint64_t)(unsigned char)text.bytes[i] << (8 * i);
    sip_absorb(v, last);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++)
        sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

/* If the bucket for a hash is not in use yet, its nodes are in the bucket it will be split from. */
static struct hash_node **bucket_of(const struct hash_table *table, uint64_t hash)
{
    size_t index = hash & table->mask;
    return &table->buckets[index < table->bucket_count ? index : index & (table->mask >> 1)];
}

static void link_node(struct hash_table *table, struct hash_node *node)
{
    struct hash_node **bucket = bucket_of(table, node->hash);
    node->next = *bucket;
    *bucket = node;
}

/* Empties one bucket, and puts each of its nodes where it now belongs. */
static void rehash_bucket(struct hash_table *table, size_t index)
{
    struct hash_node *node = table->buckets[index];
    table->buckets[index] = NULL;
    while (node) {
        struct hash_node *next = node->next;
        link_node(table, node);
        node = next;
    }
}

static bool set_capacity(struct hash_table *table, size_t capacity)
{
    struct hash_node **buckets = reallocarray(table->buckets, capacity, sizeof(void *));
    if (!buckets)
        return false;
    table->buckets = buckets;
    table->capacity = capacity;
    return true;
}

/* Adds a bucket by splitting an older one. If memory runs out, the table stays as it is. */
static void add_bucket(struct hash_table *table)
{
    size_t added = table->bucket_count;
    if (added == table->capacity && !set_capacity(table, max_u64(added * 2, LEAST_BUCKETS)))
        return;
    if (added > table->mask)
        table->mask = table->mask * 2 + 1;
    table->buckets[table->bucket_count++] = NULL;
    rehash_bucket(table, added & (table->mask >> 1));
}

/* Merges a few buckets, while the table has more than four buckets for each node. */
static void shrink_if_sparse(struct hash_table *table)
{
    for (int most = 8; most > 0 && table->bucket_count > max_u64(table->count * 4, LEAST_BUCKETS);
         most--) {
        rehash_bucket(table, --table->bucket_count);
        if (table->bucket_count == (table->mask >> 1) + 1)
            table->mask >>= 1;
    }
    if (table->bucket_count < table->capacity / 4)
        (void)set_capacity(table, table->capacity / 2);
}

static struct hash_node *seek(struct hash_node *node, uint64_t hash)
{
    while (node && node->hash != hash)
        node = node->next;
    return node;
}

struct hash_node *hash_table_first(const struct hash_table *table, uint64_t hash)
{
    return table->buckets ? seek(*bucket_of(table, hash), hash) : NULL;
}

struct hash_node *hash_table_next(const struct hash_node *node)
{
    return seek(node->next, node->hash);
}

bool hash_table_insert(struct hash_table *table, struct hash_node *node, uint64_t hash)
{
    /* Keep three buckets for every two nodes, so that lists stay short even in unsplit buckets. */
    for (int i = 0; i < 2 && table->bucket_count <= table->count + table->count / 2; i++)
        add_bucket(table);
    if (!table->buckets)
        return false;
    node->hash = hash;
    link_node(table, node);
    table->count++;
    return true;
}

void hash_table_remove(struct hash_table *table, struct hash_node *node)
{
    struct hash_node **link = bucket_of(table, node->hash);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    table->count--;
    shrink_if_sparse(table);
}

void hash_table_free(struct hash_table *table, void (*release)(struct hash_node *))
{
    for (size_t i = 0; release && i < table->bucket_count; i++) {
        for (struct hash_node *node; (node = table->buckets[i]);) {
            table->buckets[i] = node->next;
            release(node);
        }
    }
    free(table->buckets);
    *table = (struct hash_table){0};
}
