/* The selectors that a worker's subscriptions use. A key lives while a subscription refers to it,
 * so the table's size does not depend on the history. */
#pragma once

#include "base/model/topic.h"
#include "base/pattern/pattern_index.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "shm/streams/wake_filter.h"

enum key_kind {
    KEY_TOPIC,
    KEY_WILDCARD,
    KEY_DELETION, /* a wildcard, of which only the deletions matter */
    KEY_PATTERN,  /* a pattern; the key's selector is the wildcard that it narrows */
};

struct selector_key {
    struct hash_node node;
    struct list link;    /* on selector_keys.all, unless the log tail has taken it to visit it */
    struct list waiting; /* the subscriptions that wait for the key's next entry */
    uint64_t last;       /* the log tail has seen no entry for this key after this position */
    uint32_t references;
    uint16_t length;
    uint8_t kind;
    bool may_be_finished; /* false once the topic index has said that the topic has no end */
    char selector[];
};

/* A KEY_PATTERN is allocated with this in front of it, so that other keys stay small. */
struct pattern_key {
    struct indexed_pattern indexed;
};

struct selector_keys {
    struct pattern_index patterns;
    struct wake_filter *wake_filter; /* it counts the keys */
    struct hash_key secret;
    struct hash_table table;
    struct list all;
    size_t topic_count;
    /* How many wildcards have a prefix of each length. It saves hashing the other prefixes. */
    uint32_t wildcards_by_length[SELECTOR_MAX_BYTES];
};

/* The struct must be zeroed. Returns false if the kernel gives no random bytes. */
bool selector_keys_init(struct selector_keys *keys, struct wake_filter *wake_filter);
void selector_keys_free(struct selector_keys *keys);

/* A stem is a topic, or a wildcard without its star. Returns NULL if there is no such key. */
struct selector_key *selector_keys_find(const struct selector_keys *keys, struct text stem,
                                        enum key_kind kind);

/* Finds or creates a key. A new key's `last` is `position`. Returns NULL if memory runs out. */
struct selector_key *selector_keys_acquire(struct selector_keys *keys, struct text stem,
                                           enum key_kind kind, uint64_t position);
/* The same for a pattern, to which the key takes a reference. */
struct selector_key *selector_keys_acquire_pattern(struct selector_keys *keys,
                                                   struct topic_pattern *pattern,
                                                   uint64_t position);
void selector_keys_release(struct selector_keys *keys, struct selector_key *key);

static inline struct selector_key *selector_key_of_pattern(struct indexed_pattern *indexed)
{
    return (struct selector_key *)(container_of(indexed, struct pattern_key, indexed) + 1);
}

/* NULL unless the key is a KEY_PATTERN. */
static inline const struct topic_pattern *selector_key_pattern(const struct selector_key *key)
{
    return key->kind == KEY_PATTERN ? ((const struct pattern_key *)key - 1)->indexed.pattern : NULL;
}

static inline struct text selector_key_text(const struct selector_key *key)
{
    return (struct text){key->selector, key->length};
}
