/* Follows the end of the log, and serves the subscriptions that read from it. It does no socket
 * I/O, never waits for the disk, and keeps nothing for each event or topic.
 *
 * A subscription is a cursor into the log, not a queue of events. Live delivery and replay
 * therefore take the same path, subscription_read_batch.
 *
 * Work is counted in units of one entry read or one lookup in the topic index. Every call that
 * walks takes a budget, and the next call continues where it stopped. */
#pragma once

#include "base/util/buffer.h"
#include "shm/log/reader.h"
#include "shm/streams/wake_filter.h"
#include "shm/topics/durable_reader.h"
#include "shm/topics/selection.h"
#include "worker/history/subscribe_options.h"

struct log_tail;

/* One stream's place in the log. There is one for each stream, so it is kept small. */
struct subscription;

/* Says that the subscription of `owner` has something to send. It is not called again for that
 * subscription until a batch has been read with `more` false. It must not call any function in this
 * header. */
typedef void log_tail_wake(void *context, uint32_t owner);

/* Borrows the readers, and the filter in which it lists the selectors in use. Returns NULL if
 * memory runs out. */
struct log_tail *log_tail_new(struct log_reader *log, struct topic_reader *topics,
                              struct wake_filter *wake_filter, log_tail_wake *wake, void *context);
/* Close every subscription first. */
void log_tail_free(struct log_tail *log_tail);

const struct log_reader *log_tail_reader(const struct log_tail *log_tail);
/* Sets what durable_reader_open needs. The reader is valid until the end of the caller's callback.
 */
void log_tail_prepare_durable(const struct log_tail *log_tail, struct text name,
                              struct durable_reader *out);
/* True if a subscription names exactly this topic. */
bool log_tail_has_subscribers(const struct log_tail *log_tail, struct text topic);
/* A selection of every entry, for finding positions. It ignores grants, so send none of its data.
 */
struct selection log_tail_everything(const struct log_tail *log_tail);

enum log_tail_progress {
    LOG_TAIL_CAUGHT_UP,
    LOG_TAIL_MORE,    /* the budget ran out: call again soon */
    LOG_TAIL_WAITING, /* the next entry is still being read from the disk */
    LOG_TAIL_FAILED,  /* out of descriptors or memory; nothing is lost, call again later */
};

#define LOG_TAIL_WAKES_PER_UNIT 16

/* The budget for a poll that only checks that the log can be read. */
#define LOG_TAIL_REQUEST_BUDGET 1

/* Passes new entries, and wakes the subscriptions that select them. */
enum log_tail_progress log_tail_poll(struct log_tail *log_tail, size_t budget);

/* Call this last before waiting for the master's wake-up, which comes only for what the wake filter
 * lists. Returns false if the log must be polled again first. */
bool log_tail_prepare_to_wait(struct log_tail *log_tail);

/* Call this a few times a second, and log_tail_poll afterwards. */
void log_tail_tick(struct log_tail *log_tail, uint64_t now_ms);

/* If something is waiting for the disk, the time after which to call log_tail_retry and then
 * log_tail_poll. Otherwise 0. */
uint64_t log_tail_retry_delay_ms(const struct log_tail *log_tail);
void log_tail_retry(struct log_tail *log_tail);

/* The next two return false if the topic index cannot answer yet: ask again in a few ms. */

/* Whether every selector is a finished topic, and nothing is left to send for these options. */
bool log_tail_is_over(struct log_tail *log_tail, const struct subscribe_options *options,
                      bool *is_over);
/* Whether the broker knows any of the selected topics. */
bool log_tail_knows_topic(struct log_tail *log_tail, const struct subscribe_options *options,
                          bool *is_known);

enum topic_fate {
    FATE_OPEN, /* also while the topic index cannot answer */
    FATE_FINISHED,
    FATE_ABANDONED,
    FATE_DELETED,
};

/* What has become of a topic since the record with this id. With an empty id, only its end counts.
 */
enum topic_fate log_tail_topic_fate(struct log_tail *log_tail, struct text topic, struct text id);

struct subscription_start {
    uint32_t owner;        /* less than 2^30 */
    struct text stream_id; /* for the encoder's opening, as is `retry_ms` */
    uint64_t retry_ms;
    uint64_t now_ms; /* monotonic */
};

/* Appends the encoder's opening to `out`, unless a replay has yet to find where it starts: a batch
 * then has the opening. No wake comes for the first batch. Returns NULL if memory runs out. */
struct subscription *subscription_open(struct log_tail *log_tail,
                                       const struct subscribe_options *options,
                                       const struct subscription_start *start, struct buffer *out);
void subscription_close(struct log_tail *log_tail, struct subscription *subscription);

const struct encoder *subscription_encoder(const struct subscription *subscription);

/* The position of the last id that the client has been given. */
uint64_t subscription_client_position(const struct subscription *subscription);

struct batch_limits {
    size_t bytes; /* at least 1,024; only one deletion with a long selector may exceed it */
    /* The last step may exceed it, by BATCH_WORK_SLACK and a few lookups for each selector. */
    size_t work;
};

#define BATCH_WORK_SLACK 640

/* What one call of subscription_read_batch has produced. */
struct batch {
    uint32_t events; /* published events whose last byte is in this batch */
    uint32_t gaps_evicted, gaps_unknown_cursor;
    uint64_t gap_position; /* those gaps stand for losses up to here */
    uint64_t live_time_us; /* when the first was published; 0 for none, or in a replay */
    uint64_t behind;       /* roughly how many events are still waiting */
    size_t work;
    bool more;               /* read another batch; no wake will come for it */
    bool finished;           /* every selector is a finished topic, and all has been sent */
    enum end_reason stopped; /* set if the encoder wants no more; read no further batch */
    bool failed;             /* out of memory, or the rest of a partly sent event is gone */
};

/* Appends the events after the cursor. A batch ends between events, except that an event larger
 * than the limit is sent in parts over several batches. Such an event can still be completed after
 * it is evicted: see partial_events.h. */
void subscription_read_batch(struct log_tail *log_tail, struct subscription *subscription,
                             struct batch_limits limits, struct buffer *out, struct batch *result);

/* Call this when there is something to send, but the client has not taken the last batch. */
void subscription_note_blocked(struct subscription *subscription);

/* True while an event is partly sent. Nothing else may be written to the stream then. The batch
 * that completes such an event has nothing after it. */
bool subscription_is_mid_event(const struct subscription *subscription);

/* Has the encoder append a heartbeat. It must not be called in the middle of an event. */
void subscription_heartbeat(struct log_tail *log_tail, struct subscription *subscription,
                            struct buffer *out);

/* Roughly how many events are waiting to be sent. */
uint64_t subscription_behind(struct log_tail *log_tail, struct subscription *subscription);
