/* From a selector to the positions of the retained entries that it picks.
 *
 * An entry is listed under each of its topics, their prefixes down to LOG_PREFIX_DEPTH, and the
 * star. A key lives while it lists an entry or a subscription holds it, so the index goes away
 * with the history. A deeper wildcard has a key only to wait on; its ancestor lists for it. */
#pragma once

#include "base/model/topic.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "shm/log/reader.h"
#include "worker/history/position_set.h"

struct index_key {
    struct hash_node node;
    struct position_set entries;
    struct list waiting;  /* for the index's owner: who wants to hear of the next entry */
    struct list children; /* the keys one level down that list entries */
    struct list sibling;
    uint32_t references;
    uint32_t referenced_slot; /* in index.held, while there are holders */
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
    struct index_key **referenced; /* every key that has holders */
    size_t referenced_count, referenced_capacity;
    size_t deep_count;
    uint32_t deep_by_length[SELECTOR_MAX_BYTES]; /* by the length of the prefix */
};

/* Called for a key that someone is waiting on. */
typedef void topic_index_notify(void *context, struct index_key *key);

/* False without memory or randomness. */
bool topic_index_init(struct topic_index *index);
void topic_index_free(struct topic_index *index);

/* Entries come in order. False without memory; adding the same entry again completes the work. */
bool topic_index_add(struct topic_index *index, const struct log_entry *entry,
                     topic_index_notify *notify, void *context);
void topic_index_remove(struct topic_index *index, const struct log_entry *entry);

/* NULL if there is none. */
struct index_key *topic_index_find(const struct topic_index *index, struct text selector);

/* Finds or makes a key, and keeps it until topic_index_release. NULL without memory. */
struct index_key *topic_index_acquire(struct topic_index *index, struct text selector);
void topic_index_release(struct topic_index *index, struct index_key *key);

/* The key that lists the entries of `key`: itself, or a deep wildcard's ancestor, which lists
 * others too and may be NULL. */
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
