/* A worker's index of the log, and its subscribers as cursors into it. It does no socket I/O.
 *
 * Live delivery and replay are one path: subscription_read_batch. */
#pragma once

#include "base/util/buffer.h"
#include "shm/log/reader.h"
#include "worker/history/subscribe_options.h"

struct log_tail;

/* Made by subscription_open. There is one for each stream, so it is kept small. */
struct subscription;

/* The subscription of `owner` has something to send. It comes once, and not again until a fill has
 * reported no `more`. It must not call into the feed. */
typedef void log_tail_wake(void *context, uint32_t owner);

/* Borrows the reader. NULL without memory. */
struct log_tail *log_tail_new(struct log_reader *reader, log_tail_wake *wake, void *context);
/* Close every subscription first. */
void log_tail_free(struct log_tail *log_tail);

enum log_tail_progress {
    LOG_TAIL_CAUGHT_UP,
    LOG_TAIL_MORE,   /* the budget ran out: call again soon */
    LOG_TAIL_FAILED, /* out of descriptors or memory; nothing is lost, call again later */
};

/* Indexes up to `budget` new entries, forgets as many evicted ones, and wakes subscriptions. */
enum log_tail_progress log_tail_poll(struct log_tail *log_tail, size_t budget);

/* The budget for a poll before answering a request. It reaches the end of the log, unless the
 * worker has been stopped for a while. */
#define LOG_TAIL_REQUEST_BUDGET 65536

/* Call a few times a second: it gives up on cursors that stay ahead of a complete log. */
void log_tail_tick(struct log_tail *log_tail, uint64_t now_ms);

/* True if the answer is 204: all selectors are finished topics, with nothing left to send. Poll
 * first. */
bool log_tail_is_over(struct log_tail *log_tail, const struct subscribe_options *options);

/* A subscription with no cursor and no replay starts at the committed position, even if the index
 * is behind that. No wake comes for its first batch: call subscription_write_opening, and then
 * subscription_read_batch. Returns NULL if memory runs out. */
struct subscription *subscription_open(struct log_tail *log_tail,
                                       const struct subscribe_options *options, uint32_t owner,
                                       uint64_t now_ms);
void subscription_close(struct log_tail *log_tail, struct subscription *subscription);

const struct encoder *subscription_encoder(const struct subscription *subscription);

/* Has the encoder append the first bytes of the stream. */
void subscription_write_opening(struct log_tail *log_tail, struct subscription *subscription,
                                struct text stream_id, uint64_t retry_ms, struct buffer *out);

struct batch {
    uint32_t events; /* publishers' events whose last byte is in this fill */
    uint32_t gaps_evicted, gaps_unknown_cursor;
    uint64_t live_time_us; /* when the first of them was published; 0 for none, or for a replay */
    uint64_t behind;       /* about how many still wait */
    bool more;             /* fill again; no wake will come */
    bool finished;         /* every selector is a finished topic, and all has been sent */
    bool failed;           /* it cannot go on: no memory, or the rest of a split event is gone */
};

/* Appends what follows the cursor, at most `limit` bytes (1,024 or more). It stops between events,
 * except that an event larger than `limit` is split over several fills. A split event survives its
 * eviction through one copy shared by all of its readers, within a budget for the worker. */
void subscription_read_batch(struct log_tail *log_tail, struct subscription *subscription,
                             size_t limit, struct buffer *out, struct batch *result);

/* True in the middle of a split event: nothing else may be written to the stream. The fill that
 * ends a split event adds nothing after it. */
bool subscription_is_mid_event(const struct subscription *subscription);

/* Appends a heartbeat: a comment line, or broker.ping if that was asked for or moves the client's
 * cursor forward. Not while split. */
void subscription_heartbeat(struct log_tail *log_tail, struct subscription *subscription,
                            struct buffer *out);

/* About how many events wait. */
uint64_t subscription_behind(struct log_tail *log_tail, const struct subscription *subscription);
