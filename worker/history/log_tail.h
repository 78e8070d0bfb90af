/* A worker's index of the log, and the subscriptions that read from it. It does no socket I/O.
 *
 * A subscription is a cursor into the log, not a queue of events. Live delivery and replay
 * therefore take the same path, subscription_read_batch. */
#pragma once

#include "base/util/buffer.h"
#include "shm/log/reader.h"
#include "worker/history/subscribe_options.h"

struct log_tail;

/* One stream's place in the log. There is one for each stream, so it is kept small. */
struct subscription;

/* Says that the subscription of `owner` has something to send. It is not called again for that
 * subscription until a batch has been read with `more` false. It must not call any function in this
 * header. */
typedef void log_tail_wake(void *context, uint32_t owner);

/* Borrows the reader. Returns NULL if memory runs out. */
struct log_tail *log_tail_new(struct log_reader *reader, log_tail_wake *wake, void *context);
/* Close every subscription first. */
void log_tail_free(struct log_tail *log_tail);

const struct log_reader *log_tail_reader(const struct log_tail *log_tail);

enum log_tail_progress {
    LOG_TAIL_CAUGHT_UP,
    LOG_TAIL_MORE,   /* the budget ran out: call again soon */
    LOG_TAIL_FAILED, /* out of descriptors or memory; nothing is lost, call again later */
};

/* Adds up to `budget` new entries to the index, removes up to as many evicted ones, and wakes the
 * subscriptions that have new entries. */
enum log_tail_progress log_tail_poll(struct log_tail *log_tail, size_t budget);

/* The budget for a poll before answering a request. It reaches the end of the log, unless the
 * worker has been stopped for a while. */
#define LOG_TAIL_REQUEST_BUDGET 65536

/* Call this a few times a second. A client's cursor may be ahead of this node's log; once the log
 * is known to be complete, this treats such a cursor as unknown. */
void log_tail_tick(struct log_tail *log_tail, uint64_t now_ms);

/* True if every selector is a finished topic, and nothing is left to send for these options. Call
 * log_tail_poll first. */
bool log_tail_is_over(struct log_tail *log_tail, const struct subscribe_options *options);

/* A subscription with no cursor and no replay starts at the committed position, even if the index
 * is behind that. No wake comes for its first batch: call subscription_write_opening, and then
 * subscription_read_batch. Returns NULL if memory runs out. */
struct subscription *subscription_open(struct log_tail *log_tail,
                                       const struct subscribe_options *options, uint32_t owner,
                                       uint64_t now_ms);
void subscription_close(struct log_tail *log_tail, struct subscription *subscription);

const struct encoder *subscription_encoder(const struct subscription *subscription);

/* Has the encoder append the first bytes of the stream. `cursor` is the one in its options. */
void subscription_write_opening(struct log_tail *log_tail, struct subscription *subscription,
                                struct text stream_id, struct text cursor, uint64_t retry_ms,
                                struct buffer *out);

/* What one call of subscription_read_batch has produced. */
struct batch {
    uint32_t events; /* published events whose last byte is in this batch */
    uint32_t gaps_evicted, gaps_unknown_cursor;
    uint64_t live_time_us; /* when the first was published; 0 for none, or in a replay */
    uint64_t behind;       /* roughly how many events are still waiting */
    bool more;             /* read another batch; no wake will come for it */
    bool finished;         /* every selector is a finished topic, and all has been sent */
    bool failed;           /* out of memory, or the rest of a partly sent event is gone */
};

/* Appends the events after the cursor, up to `limit` bytes, which must be at least 1,024. A batch
 * ends between events, except that an event larger than `limit` is sent in parts over several
 * batches. Such an event can still be completed after it is evicted: see partial_events.h. */
void subscription_read_batch(struct log_tail *log_tail, struct subscription *subscription,
                             size_t limit, struct buffer *out, struct batch *result);

/* True while an event is partly sent. Nothing else may be written to the stream then. The batch
 * that completes such an event has nothing after it. */
bool subscription_is_mid_event(const struct subscription *subscription);

/* Has the encoder append a heartbeat. It must not be called in the middle of an event. */
void subscription_heartbeat(struct log_tail *log_tail, struct subscription *subscription,
                            struct buffer *out);

/* Roughly how many events are waiting to be sent. */
uint64_t subscription_behind(struct log_tail *log_tail, const struct subscription *subscription);
