/* The records of the history folder, as docs/history-format.md draws them. No I/O. */
#pragma once

#include "base/model/event_id.h"
#include "base/util/buffer.h"

#define RECORD_HEADER_BYTES 64
/* Room for the largest event, all of it line breaks, on the most and longest topics. */
#define RECORD_MAX_BYTES (128u << 20)

/* A reader passes over kinds that it does not know, as over a mark. */
enum record_kind {
    RECORD_EVENT = 1,
    RECORD_END = 2,
    RECORD_MARK = 3,       /* uses up an id, and means nothing to subscribers */
    RECORD_LOST_RANGE = 4, /* stands for events that never reached this node */
    /* In the notes file. */
    RECORD_REVOCATION = 5,
    RECORD_FINISH_TIMER = 6,
};

/* Its texts are borrowed. */
struct record {
    uint32_t length; /* of the whole encoding */
    uint8_t kind;
    uint8_t list_index;
    bool continues; /* it stands or falls with the next record */
    uint64_t position;
    uint64_t previous; /* the sequence before it in its chain, or 0 */
    uint64_t time_us;
    struct event_id id;
    struct text topics;   /* joined by LF */
    struct text key;      /* or absent */
    uint64_t digest;      /* of the publication; goes with `key` */
    uint64_t duration_ms; /* finish_after, or how long a revocation lasts; 0 for none */
    struct text wire;
};

/* Appends all that precedes the wire bytes, and returns where the record starts. Append those
 * bytes, then call record_end, which fills in the length and the CRC. */
size_t record_begin(struct buffer *out, const struct record *record);
void record_end(struct buffer *out, size_t start);

/* Decodes a record whose CRC is known to be right. */
void record_view(const char *bytes, struct record *out);

enum record_search {
    RECORD_FOUND,
    RECORD_SHORT, /* one may start there; out->length bytes are needed to tell */
    RECORD_NONE,
};

/* Finds the first intact record in `bytes`, after which the file has `beyond` more. *skipped is
 * the number of bytes before it that belong to no intact record. */
enum record_search record_find(struct text bytes, uint64_t beyond, size_t *skipped,
                               struct record *out);

static inline bool record_is_entry(const struct record *record)
{
    return record->kind == RECORD_EVENT || record->kind == RECORD_END;
}
