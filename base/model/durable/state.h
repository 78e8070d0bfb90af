/* The state of a durable stream, which is a topic that the Durable Streams protocol created.
 *
 * Every record of such a topic carries, as its `settings`, the stream's whole state after that
 * record. The newest record alone therefore restores the state, and any record says which offset it
 * ends at. docs/reference/history-format.md describes the encoding. Nothing here does I/O. */
#pragma once

#include "base/util/buffer.h"

/* With these limits, a state fits in one value of the topic index. */
#define DURABLE_NAME_MAX_BYTES 512
#define DURABLE_TYPE_MAX_BYTES 128
#define DURABLE_SEQUENCE_MAX_BYTES 128
#define DURABLE_DEADLINE_MAX_BYTES 64
#define DURABLE_STATE_MAX_BYTES 990

/* What a stream counts against the budgets for existing, apart from its records. */
#define DURABLE_STREAM_COST_BYTES 256

/* The place after a stream's record. It is the same on every node of a cluster. */
struct durable_offset {
    /* A time in microseconds. It rises wherever a number might have meant another record before: in
     * a stream that was created again, in a fork, and after this node has lost records. */
    uint64_t era;
    uint64_t number; /* how many records come before this place */
};

#define DURABLE_OFFSET_BYTES 33

/* The text is each of the two numbers with 16 digits, joined by an underscore. */
struct text durable_offset_format(struct durable_offset offset, char out[DURABLE_OFFSET_BYTES]);
bool durable_offset_parse(struct text text, struct durable_offset *out);

static inline bool durable_offset_equals(struct durable_offset a, struct durable_offset b)
{
    return a.era == b.era && a.number == b.number;
}

enum durable_flag {
    DURABLE_CLOSED = 1,
    DURABLE_CLOSED_WITH_DATA = 2, /* the request that closed it also added its last record */
    DURABLE_DELETED = 4,          /* its records are gone, but it keeps its name for its forks */
    DURABLE_HAS_TTL = 8,
};

/* The first bytes of a UTF-8 character, whose other bytes are in a later record. */
struct partial_character {
    uint8_t length; /* 0 if there is none */
    char bytes[3];
};

static inline struct text partial_character_text(const struct partial_character *character)
{
    return (struct text){character->bytes, character->length};
}

/* The characters that the two ends of a text stream's record split. */
struct split_characters {
    struct partial_character before; /* what earlier records hold of the record's first character */
    struct partial_character after;  /* what the stream holds so far of its last character */
};

/* It borrows its texts. A text that does not apply is empty. */
struct durable_state {
    uint64_t generation; /* when it was created, in microseconds; unique for its name */
    uint64_t version;    /* rises with each of its records */
    uint64_t origin;     /* the era of its first offset, which a fork inherits */
    struct durable_offset tail;
    uint64_t flags;
    uint64_t ttl_s;
    uint64_t closed_by; /* a digest of the producer's request that closed it, or 0 */
    uint64_t forks;     /* at least the number of living streams that were forked from it */
    struct text content_type;
    struct text deadline;          /* Stream-Expires-At, as it was given */
    struct text sequence;          /* the last Stream-Seq */
    struct split_characters split; /* of the newest record */

    /* For a fork. */
    struct text source;
    uint64_t source_generation;
    struct durable_offset fork_offset;
    uint64_t sub_offset;
};

/* The texts must be within their limits. */
struct text durable_state_encode(const struct durable_state *state,
                                 char out[DURABLE_STATE_MAX_BYTES]);
/* False if the bytes are absent or malformed. */
bool durable_state_decode(struct text encoded, struct durable_state *out);

/* Reads renew a TTL only once in this time, and the timer runs this much longer to make up for it.
 */
uint64_t durable_renewal_interval_ms(const struct durable_state *state);
/* How long from `now_ms` the stream lives if nothing uses it; 0 if it does not expire. */
uint64_t durable_lifetime_ms(const struct durable_state *state, uint64_t now_ms);

/* Returns NULL if the name is valid, or else what is wrong, as topic_error does. */
const char *durable_name_error(struct text name);
