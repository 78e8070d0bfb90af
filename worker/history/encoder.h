/* The encoder interface: how a protocol writes a stream's bytes.
 *
 * history/ and stream/ decide what a subscriber is sent, and when. The subscription's encoder
 * decides what that looks like on the wire. Encoders live with their routes: see
 * api/events/encoder.c. One that has options or state embeds this struct in a larger one, and must
 * outlive its streams.
 *
 * Each function appends to `out`, and may append nothing. It reports a failure by setting
 * out->failed. No other function is called between two parts of one event. */
#pragma once

#include "base/model/stream_state.h"
#include "base/util/buffer.h"
#include "shm/log/reader.h"
#include "shm/presence/messages.h"

/* The most that `gap` or `caught_up` may append. */
#define ENCODER_GAP_MAX_BYTES 256

enum gap_kind {
    GAP_EVICTED,        /* events for this subscriber were evicted before they were sent */
    GAP_MAYBE_EVICTED,  /* events are gone, but it is not known if any was for this subscriber */
    GAP_UNKNOWN_CURSOR, /* the id that the client resumed from is not in the log */
};

struct encoder_opening {
    struct text stream_id;
    struct text id;    /* where the stream starts; empty if the client's cursor is malformed */
    uint64_t retry_ms; /* how long the client should wait before it reconnects */
};

struct encoder_ending {
    enum end_reason reason;
    struct text id;    /* the client's cursor if the stream is shed; otherwise empty */
    uint64_t retry_ms; /* with jitter */
};

struct encoder_event {
    const struct log_entry *entry; /* an event, or a topic's end */
    struct text topic;             /* the first of its topics that the subscription selects */
    size_t room;                   /* the most that may be appended now */
    size_t *progress;              /* 0 at first; the encoder's own count of what it has written */
    struct topic_reader *topics;
};

struct encoder_presence {
    struct text topic;
    uint64_t count;                        /* of all the topic's members */
    const struct presence_member *members; /* the first `listed` of them, without topics */
    size_t listed;
};

/* What ends a stream, instead of being written to it. */
enum encoder_stop {
    STOPS_NEVER,
    STOPS_AT_LOSS,     /* a gap, or with reports_deletions a deletion */
    STOPS_AT_ANYTHING, /* those, and any entry: the stream only waits, as a long poll does */
};

struct encoder {
    /* Writes the first bytes of the stream. It is not called for a stream that is shed. */
    void (*open)(const struct encoder *encoder, const struct encoder_opening *opening,
                 struct buffer *out);

    /* Writes as much of one entry as fits, and returns true once all of it is written. Otherwise
     * it is called again later, with the same progress or from 0. NULL sends each entry as it is
     * stored in the log, which is the fast path. */
    bool (*event)(const struct encoder *encoder, const struct encoder_event *event,
                  struct buffer *out);

    /* Reports missed events. A client that resumes from `id` is not told of them again. NULL if
     * the client cannot be told. */
    void (*gap)(const struct encoder *encoder, enum gap_kind kind, struct text id,
                struct buffer *out);

    /* Says that the replay is over. `is_complete` is false if a selected topic's newest event had
     * been evicted. It is needed only with the option reports_caught_up. */
    void (*caught_up)(const struct encoder *encoder, bool is_complete, struct text id,
                      struct buffer *out);

    /* Says that the selector's topics were deleted. It is needed only with reports_deletions. */
    void (*deleted)(const struct encoder *encoder, struct text selector, struct text id,
                    struct buffer *out);

    /* These two are needed only with watches_presence. A snapshot replaces all that the client has
     * been told of its topic's members, and a change follows a snapshot. */
    void (*presence)(const struct encoder *encoder, const struct encoder_presence *snapshot,
                     struct buffer *out);
    void (*presence_change)(const struct encoder *encoder, bool has_joined,
                            const struct presence_member *member, struct buffer *out);

    /* Writes the last bytes of a stream that the broker ends. */
    void (*end)(const struct encoder *encoder, const struct encoder_ending *ending,
                struct buffer *out);

    /* Keeps a silent stream alive. `id` is the log's current end, or empty while events are waiting
     * for this subscriber. `id_is_new` says that it is past the last id that the client has. */
    void (*heartbeat)(const struct encoder *encoder, struct text id, bool id_is_new,
                      struct buffer *out);

    enum encoder_stop stops;

    /* True gives `event` a durable stream's records as they are stored. Otherwise each is turned
     * into an ordinary event first. */
    bool takes_raw_records;

    /* False leaves out the entries that mark the end of a topic. */
    bool sends_topic_ends;

    /* True keeps the stream open when all of its topics are finished. */
    bool outlives_topics;

    /* True if the client has no use for a part of a topic. A replay then also reports, as a gap,
     * the events that max_events has hidden, and the stream ends after a gap or a deletion. */
    bool needs_whole_topics;

    /* True if the output of `event` does not depend on its `encoder` argument. A batch is then
     * encoded once, and copied to the other subscribers whose encoders have the same `event`. */
    bool shares_batches;
};

/* Appends the entry as it is stored, under the rules of `event`. */
static inline bool encoder_copy_stored(const struct encoder_event *event, struct buffer *out)
{
    struct text rest = text_skip(event->entry->wire, *event->progress);
    size_t length = min_u64(rest.length, event->room);
    buffer_append(out, rest.bytes, length);
    *event->progress += length;
    return length == rest.length;
}
