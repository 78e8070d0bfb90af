/* Encodes and decodes the records of the history folder, without doing any I/O. The layout is
 * described in docs/reference/history-format.md. */
#pragma once

#include "base/model/event_id.h"
#include "base/util/buffer.h"

#define RECORD_HEADER_BYTES 64
/* Enough for the largest event even if every byte is a line break, with the maximum number of
 * topics at the maximum length. */
#define RECORD_MAX_BYTES (128u << 20)
#define RECORD_OPTION_MAX_BYTES (1u << 24)

/* A reader treats a kind that it does not know like RECORD_MARK. */
enum record_kind {
    RECORD_EVENT = 1,
    RECORD_END = 2,
    RECORD_MARK = 3,       /* takes up an id, but is not sent to subscribers */
    RECORD_LOST_RANGE = 4, /* stands for events that never reached this node */
    /* These two occur only in the state file. */
    RECORD_REVOCATION = 5,
    RECORD_FINISH_TIMER = 6,
    /* The following kinds are new in format 2. They have no `wire`. */
    RECORD_DELETE = 7,   /* deletes the topics that the selectors in `topics` match */
    RECORD_TOUCH = 8,    /* restarts a topic's timers; with a duration, it may create the topic */
    RECORD_SETTINGS = 9, /* gives a topic its `settings` without an event, and may create it */
    RECORD_FILLER = 10,  /* stands in for the last record of a segment, if compaction dropped it */
    RECORD_ERASED = 11,  /* an event that was erased from Redis before this node read it */
};

/* A decoded record. It does not own its texts. */
struct record {
    uint32_t length; /* of the whole encoding */
    uint8_t kind;
    uint8_t list_index;
    bool continues;  /* recovery keeps this record only if it also keeps the next */
    bool is_binary;  /* `wire` is the publisher's bytes as they came, not an SSE event */
    bool is_private; /* only a token's grant gives access to it */
    bool is_public;  /* a public Mercure update, for which the hub needs no grant */
    bool is_first;   /* the publisher declared that its topics start here */
    bool creates;    /* a touch that creates its topics, with or without a duration */
    uint64_t position;
    uint64_t previous; /* the position of the previous record in its segment list, or 0 */
    uint64_t time_us;
    struct event_id id;
    struct text topics; /* joined by LF */

    /* Options. A number is 0, and a text is absent, if the record does not have the option. Each
     * text must be shorter than RECORD_OPTION_MAX_BYTES. */
    struct text key;      /* the idempotency key */
    uint64_t digest;      /* of the publication; goes with `key` */
    uint64_t duration_ms; /* finish_after, or how long a revocation lasts */
    uint64_t ttl_ms;
    struct text subject, peer; /* the publisher's `sub` and address */
    struct text publisher_id;  /* an event id that the publisher chose */
    struct text retry;         /* the digits of an SSE retry field */
    struct text producer;      /* see base/model/durable/request.h */
    struct text settings;      /* a durable stream's state; see base/model/durable/state.h */

    /* The SSE encoding of an event or an end, ready to be sent. See also `is_binary`. */
    struct text wire;
};

/* To encode a record, call record_begin, append the `wire` bytes, and call record_end, which fills
 * in the length and the CRC. record_begin returns the offset to pass to record_end. */
size_t record_begin(struct buffer *out, const struct record *record);
void record_end(struct buffer *out, size_t start);

/* Mixes a secret into the CRC of an encoded record. Binary data can contain the marker that starts
 * a record, but without the secret it cannot contain a record that record_find accepts. */
void record_add_secret(char *bytes, uint32_t secret);

/* These decode a record whose CRC is known to be right. */
void record_view(const char *bytes, struct record *out);
uint64_t record_position_at(const char *bytes);
uint32_t record_length_at(const char *bytes);

/* The bytes that a record was decoded from. */
static inline struct text record_encoding(const struct record *record)
{
    return (struct text){record->topics.bytes - RECORD_HEADER_BYTES, record->length};
}
/* Appends a decoded record's bytes with another `previous` and another secret. */
void record_append_copy(struct buffer *out, const struct record *record, uint64_t previous,
                        uint32_t secret);

enum record_search {
    RECORD_FOUND,
    RECORD_SHORT, /* a record may start there; out->length bytes are needed to check */
    RECORD_NONE,
};

/* Finds the first intact record in `bytes`. `beyond` is the number of bytes that the file has after
 * `bytes`. *skipped is set to the number of leading bytes that belong to no intact record.
 * `secret` is 0 for records that had none added. */
enum record_search record_find(struct text bytes, uint64_t beyond, uint32_t secret, size_t *skipped,
                               struct record *out);

static inline bool record_is_event_or_end(const struct record *record)
{
    return record->kind == RECORD_EVENT || record->kind == RECORD_END;
}

/* True for the end of a topic whose reason is "abandoned". */
bool record_is_abandoned_end(const struct record *record);
