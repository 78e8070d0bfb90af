/* The keys of the topic index, and the postings that are listed under them.
 *
 * A topic is its own key. Every other key starts with a byte that names its key space. That byte is
 * a control character, which no topic contains. Keys sort by their bytes. */
#pragma once

#include "base/model/topic.h"
#include "base/util/hash_table.h"

#define INDEX_KEY_MAX_BYTES 4160
#define INDEX_VALUE_MAX_BYTES 1024

enum key_space {
    KEYS_WILDCARD = 1,     /* a wildcard without its star; the value is a row */
    KEYS_TIMER = 2,        /* a due time and a topic */
    KEYS_IDEMPOTENCY = 3,  /* the keyed hash of an idempotency key */
    KEYS_OLD_MARK = 4,     /* an eviction mark of history format 1; see old_marks.h */
    KEYS_TENANT = 5,       /* a tenant's account; see broker/topics/tenants/accounts.c */
    KEYS_PUBLISHER_ID = 6, /* the keyed hash of an id that a publisher chose; it has no value */
    KEYS_DURABLE = 7,      /* a durable stream's name; see durable_reader.h */
    KEYS_PRODUCER = 8,     /* the keyed hash of a durable stream and one of its producers */
    KEYS_FORKS = 9,        /* the keyed hash of a durable stream that has forks */
    KEYS_TOPIC = ' ',      /* not a key space: the lowest byte that a topic can start with */
};

struct index_key {
    struct text text;
    uint64_t hash;
};

/* Holds the bytes of a key that is not a topic. */
struct key_bytes {
    char bytes[INDEX_KEY_MAX_BYTES];
};

_Static_assert(SELECTOR_MAX_BYTES + 32 <= INDEX_KEY_MAX_BYTES, "a key can hold any topic");

/* `stem` is a wildcard without its star. */
static inline struct text key_of_stem(struct text stem, struct key_bytes *out)
{
    out->bytes[0] = KEYS_WILDCARD;
    text_copy(out->bytes + 1, stem);
    return (struct text){out->bytes, 1 + stem.length};
}

static inline struct text key_of_selector(struct text selector, struct key_bytes *out)
{
    if (!selector_is_wildcard(selector))
        return selector;
    return key_of_stem((struct text){selector.bytes, selector.length - 1}, out);
}

/* Steps through the stems of the wildcards that cover a topic or a selector, from the empty stem of
 * the lone star downwards. *stem starts as TEXT_ABSENT. Returns false after the last one. */
static inline bool key_next_stem(struct text selector, struct text *stem)
{
    if (!stem->bytes) {
        *stem = (struct text){selector.bytes, 0};
        return true;
    }
    const char *slash = memchr(selector.bytes + stem->length, '/', selector.length - stem->length);
    if (slash)
        stem->length = (size_t)(slash + 1 - selector.bytes);
    return slash != NULL;
}

/* A posting is a position together with the segment list that holds it. The list says whether the
 * position has been evicted, without a look at the log. Postings sort as their positions do. */
#define POSTING_LISTS 32

static inline uint64_t posting_of(uint64_t position, unsigned list_index)
{
    return position * POSTING_LISTS + list_index;
}

static inline uint64_t posting_position(uint64_t posting)
{
    return posting / POSTING_LISTS;
}

static inline unsigned posting_list(uint64_t posting)
{
    return posting % POSTING_LISTS;
}

/* What one memtable or run says about a key's value. The newest one that says anything decides. */
enum value_state {
    VALUE_UNSET,   /* it has at most postings for this key */
    VALUE_REMOVED, /* the key has no value, whatever older runs say */
    VALUE_PRESENT,
};
