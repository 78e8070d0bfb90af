/* A worker's streams: their state changes, their deadlines and their release.
 *
 * A state change only stores the new state, updates the counters, sets a deadline and queues the
 * stream. Any writing or freeing that follows from it happens at the end of the loop's turn, in
 * streams_send and streams_reap. */
#pragma once

#include "base/os/timer_heap.h"
#include "base/util/clock_step.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "shm/ipc/messages.h"
#include "worker/context.h"
#include "worker/stream/transport.h"

/* The worker's private data for one slot of the stream table. The stream's state is stored only in
 * that table. Times are monotonic. */
struct stream {
    struct list queued; /* on one of the queues in struct streams, or none */
    const struct transport_ops *ops;
    void *transport;                   /* NULL once the transport has closed */
    struct subscription *subscription; /* NULL for a stream that was shed */
    /* When the state's timeout started: the last write while STREAMING, the last progress while
     * BLOCKED, and otherwise the start of the state. */
    uint64_t since_ms;
    struct timer timer;
    uint8_t age_jitter;
    uint8_t quotas;              /* for limits.c: which limits it is counted against */
    uint8_t ungranted_selectors; /* see struct subscriber */
    /* The transport holds unsent bytes. BLOCKED also means that, but DRAINING does not tell. */
    bool backlogged : 1;
    bool has_token : 1;           /* its expiry is in streams.token_expiry_ms */
    bool relies_on_anonymous : 1; /* see struct subscriber */
    bool has_presence : 1;        /* see stream_presence_applies */
    bool wants_presence : 1;      /* it would be a member or a watcher of a presence topic */
    bool heartbeat_due : 1;
    bool end_sent : 1;
    bool suspected : 1; /* the last scan in transport_check.c found it closed */
};

struct streams {
    struct stream *all; /* indexed by slot; pages that are never used take no memory */
    /* Wall times, indexed by slot. They are kept apart so that anonymous streams stay small. */
    uint64_t *token_expiry_ms;
    struct stream_lookup *lookup;
    size_t live;
    struct timer_heap *timers;
    struct list woken;       /* streams that have something new to send */
    struct list catching_up; /* streams that had more to send than one batch */
    struct list ended;       /* streams for streams_reap */
    struct list end_of_turn; /* marks the end of the queue that is being served */
    struct buffer scratch;   /* the bytes of the write that is being built */
    size_t send_work;        /* done so far for the new streams, or for the queue being served */

    struct clock_step_watch clock_watch;
    /* The slots below this one have yet to get their new deadlines and limits. */
    uint32_t unrefreshed_slots;
    bool presence_topics_changed; /* so the refresh checks each stream against them too */
    bool public_topics_changed;   /* the same, if auth.public has lost a topic */

    struct hash_table counted_tenants; /* for tenant_limit.c */

    /* For end_matching.c. */
    struct list end_commands;
    size_t end_command_count;
    size_t end_work; /* done so far in this half of the turn */
};

bool streams_start(struct worker *worker);
/* Every stream must have been reaped. */
void streams_stop(struct worker *worker);

/* Returns a new stream in the OPENING state, or NULL if there is no room for one. */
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

/* Applies an event to the stream through the table in base/model/stream_state.h. Returns true if
 * the state changed. */
bool stream_raise(struct worker *worker, struct stream *stream, enum stream_event event,
                  enum end_reason reason);

/* Call this when bytes go to the transport. It restarts the wait for the next heartbeat. */
void stream_note_write(struct worker *worker, struct stream *stream, uint64_t now_ms);

/* Queues the stream in this slot for streams_send. It is the log tail's wake callback. */
void stream_wake(void *worker, uint32_t index);

/* Makes the stream end at this wall time. */
void stream_set_token_expiry(struct worker *worker, struct stream *stream, uint64_t wall_ms);
/* Ends the stream if its token has expired. */
void stream_check_token(struct worker *worker, struct stream *stream);
/* Ends the stream if a reload may have taken away what it reads without a grant. It uses the
 * scratch buffer, and leaves it empty. */
void stream_check_ungranted_access(struct worker *worker, struct stream *stream);

/* Aborts a leaked stream and queues it for release, whatever its state. */
void stream_abandon(struct worker *worker, struct stream *stream);

/* Call this just before worker.config is replaced by `next`. */
void streams_note_changes(struct worker *worker, const struct config *next);
/* After a reload: starts to apply the new deadlines and limits to the streams that are open. */
void streams_reconfigure(struct worker *worker);
/* Call this several times a second. If the wall clock has stepped, it starts to set the streams'
 * deadlines again. */
void streams_follow_clock(struct worker *worker);
/* Does a slice of the work that those two have started. Call it once in each turn of the loop. */
void streams_continue_refresh(struct worker *worker);

/* Takes a bounded number of the streams that have failed or finished through COMPLETE to FREE. */
void streams_reap(struct worker *worker);

/* True if ending, refreshing or reaping is unfinished, so the loop must not sleep. */
bool streams_need_upkeep(const struct worker *worker);
