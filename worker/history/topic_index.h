/* Maps a selector to the positions of the retained entries that it selects.
 *
 * There is a key for each topic and each wildcard. An entry on a/b/c is listed under that topic,
 * under the wildcards for a/b/ and a/, and under the star. A key lives while it lists an entry or a
 * subscription references it, so the index shrinks as the history is evicted.
 *
 * Wildcards list entries only down to LOG_PREFIX_DEPTH. A "deep" wildcard, below that, has a key
 * only for subscriptions to wait on, and its entries are found through its ancestor. */
#pragma once

#include "base/model/topic.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "shm/log/reader.h"
#include "worker/history/position_set.h"

struct index_key {
    struct hash_node node;
    struct position_set entries;
    struct list waiting;  /* the subscriptions that wait for the key's next entry */
    struct list children; /* the keys one level down that list entries */
    struct list sibling;
    uint32_t references;
    uint32_t referenced_slot; /* its place in topic_index.referenced, if it has references */
    uint16_t length;
    bool wildcard : 1;
    bool deep : 1;
    bool finished : 1; /* a topic whose last entry is its end */
    char selector[];
};

struct topic_index {
    struct hash_key secret;
    struct hash_table keys;
    struct index_key *star;
    struct index_key **referenced; /* every key that has references */
    size_t referenced_count, referenced_capacity;
    size_t deep_count;
    /* how many deep keys have a prefix of each length */
    uint32_t deep_by_length[SELECTOR_MAX_BYTES];
};

/* Called when an entry is added to a key whose waiting list is not empty. */
typedef void topic_index_notify(void *context, struct index_key *key);

/* Returns false if memory runs out, or if the kernel gives no random key. */
bool topic_index_init(struct topic_index *index);
void topic_index_free(struct topic_index *index);

/* Entries must be added in order. Returns false if memory runs out; adding the same entry again
 * then completes the work. */
bool topic_index_add(struct topic_index *index, const struct log_entry *entry,
                     topic_index_notify *notify, void *context);
void topic_index_remove(struct topic_index *index, const struct log_entry *entry);

/* Returns NULL if the selector has no key. */
struct index_key *topic_index_find(const struct topic_index *index, struct text selector);

/* Finds or creates a key, and keeps it until topic_index_release. Returns NULL if memory runs
 * out. */
struct index_key *topic_index_acquire(struct topic_index *index, struct text selector);
void topic_index_release(struct topic_index *index, struct index_key *key);

/* The key that lists the entries of `key`. That is `key` itself, unless it is a deep wildcard. Then
 * it is the ancestor, which lists other entries too, or NULL if the ancestor has no key. */
const struct index_key *topic_index_listing_key(const struct topic_index *index,
                                                const struct index_key *key);

static inline struct text index_key_selector(const struct index_key *key)
{
    return (struct text){key->selector, key->length};
}

/* A topic, or a wildcard without its star. */
static inline struct text index_key_stem(const struct index_key *key)
{
    return (struct text){key->selector, key->length - (size_t)key->wildcard};
}
