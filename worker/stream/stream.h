/* A worker's streams: their transitions, their deadlines and their release.
 *
 * A transition stores the state, counts, sets a deadline and enqueues. The I/O and the freeing that
 * it calls for happen at the end of the loop's turn, in streams_send and streams_reap. */
#pragma once

#include "base/os/timer_heap.h"
#include "base/util/list.h"
#include "shm/ipc/messages.h"
#include "worker/context.h"
#include "worker/stream/transport.h"

/* The private half of a slot. Its state lives in the slab alone. Times are monotonic. */
struct stream {
    struct list queued; /* on one of the queues in struct streams, or none */
    const struct transport_ops *ops;
    void *transport;                   /* NULL once it has let go */
    struct subscription *subscription; /* NULL for a stream that was shed */
    uint64_t
        since_ms; /* STREAMING: the last write. BLOCKED: the last progress. DRAINING: its start */
    uint64_t expires_ms; /* of the token; UINT64_MAX for none */
    struct timer timer;
    uint8_t age_jitter;
    uint8_t quotas;      /* for quota.c: what it is counted against */
    bool backlogged : 1; /* the transport holds bytes; BLOCKED says so too, but DRAINING cannot */
    bool heartbeat_due : 1;
    bool end_sent : 1;
    bool suspected : 1; /* by the witness's last sweep */
};

struct streams {
    struct stream *all; /* by slot; sparse */
    size_t live;
    struct timer_heap *timers;
    struct list woken;       /* with news to send */
    struct list catching_up; /* with more to send than one write took */
    struct list ended;       /* for the reaper */
    struct buffer scratch;   /* one write's bytes */
};

bool streams_start(struct worker *worker);
/* Every stream must have been reaped. */
void streams_stop(struct worker *worker);

/* A stream in OPENING, or NULL if there is no room for one. */
struct stream *stream_open(struct worker *worker, const struct stream_identity *identity,
                           const struct text *selectors, size_t selector_count,
                           struct stream_handle *handle);

/* NULL unless the slot is live. */
struct stream *stream_at(struct worker *worker, uint32_t index);

static inline uint32_t stream_index(const struct worker *worker, const struct stream *stream)
{
    return (uint32_t)(stream - worker->streams->all);
}

static inline struct stream_status stream_status(const struct worker *worker,
                                                 const struct stream *stream)
{
    return stream_table_status(worker->stream_table, stream_index(worker, stream));
}

/* Applies the state table. True if the state changed. */
bool stream_raise(struct worker *worker, struct stream *stream, enum stream_event event,
                  enum end_reason reason);

/* Bytes went to the transport: the wait for a heartbeat starts again. */
void stream_note_write(struct worker *worker, struct stream *stream, uint64_t now_ms);

/* A log_tail_wake. */
void stream_wake(void *worker, uint32_t index);

/* Uses the streams' scratch buffer. */
bool stream_matches_filter(struct worker *worker, const struct stream *stream,
                           const struct stream_filter *filter);

/* Returns how many began to end. See struct message_end. */
uint64_t streams_end(struct worker *worker, const struct stream_filter *filter,
                     enum end_reason reason);

/* After a reload: applies the new deadlines and limits to the streams that are open. */
void streams_reconfigure(struct worker *worker);

/* Takes each stream that has failed or finished through COMPLETE to FREE. */
void streams_reap(struct worker *worker);
