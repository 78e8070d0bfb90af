/* Encodes and decodes the entries of the Redis stream, their ids, and the notes that stand for
 * entries that are gone. No I/O. docs/reference/redis.md describes the layouts.
 *
 * A decoder checks everything that it takes, borrows from its input, and returns false if the input
 * is malformed. */
#pragma once

#include "base/model/revocations.h"
#include "base/model/stream_filter.h"
#include "broker/rules/new_record.h"

/* Redis writes `<epoch>-<number>` with both in decimal. */
#define REDIS_ID_TEXT_BYTES 42
/* No entry that a node writes is larger, with the protocol's framing. */
#define ENTRY_MAX_BYTES (CONFIG_MAX_EVENT_BYTES + (8u << 20))

bool cluster_id_parse(struct text text, struct event_id *out);
struct text cluster_id_format(struct event_id id, char out[REDIS_ID_TEXT_BYTES]);

struct stream_entry {
    struct event_id id;
    uint64_t time_us;
    struct text kind, body; /* absent, with no time, if something else wrote the entry */
};

/* Takes one entry from the undecoded reply to XREAD or XREVRANGE. Also false if it is cut off. */
bool cluster_take_entry(struct text *reply, struct stream_entry *out);

/* Appends the body of the entry for an event, an end, a touch or a deletion, and returns the
 * entry's kind. The entry is in format 1 if that can hold the record. */
struct text cluster_encode_record(struct buffer *out, const struct new_record *new);

enum entry_content {
    ENTRY_RECORD,
    ENTRY_UNREADABLE, /* it is malformed, or from a later release */
    ENTRY_OTHER,      /* its kind is not that of a record */
};

enum entry_content cluster_decode_record(const struct stream_entry *entry, struct new_record *out);

/* A note is an id, a letter and topics. The id is two numbers of 20 digits each, so that notes sort
 * by id. It stands for a deletion, or for an event that was erased. */
#define NOTE_ID_BYTES 40
#define NOTE_DELETION "d"
#define NOTE_ERASED "e"

void cluster_encode_note_id(struct buffer *out, struct event_id id);
/* Gives a RECORD_DELETE or a RECORD_ERASED, without a time. */
bool cluster_decode_note(struct text note, struct new_record *out);

/* `node_id` lets a node recognise its own entries, which it has already acted on. */
void cluster_encode_revocation(struct buffer *out, uint64_t node_id,
                               const struct revocation *revocation);
bool cluster_decode_revocation(struct text body, uint64_t *node_id, struct revocation *out);

void cluster_encode_close(struct buffer *out, uint64_t node_id, const struct stream_filter *filter);
bool cluster_decode_close(struct text body, uint64_t *node_id, struct stream_filter *out);
