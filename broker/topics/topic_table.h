/* The master's state of all topics: rows, idempotency keys, timers and the use of each budget.
 *
 * All of it is derived from the log's committed records and evictions, and stored in the topic
 * index. Records that are appended but not committed are not shown: the publish rules keep those
 * in an overlay of their own.
 *
 * Functions that return an int give 0 or an errno value. EAGAIN means that the index is being
 * rebuilt or cannot be read for now; the request should fail as `unavailable`. */
#pragma once

#include "base/model/durable/request.h"
#include "broker/log/writer.h"
#include "shm/topics/durable_reader.h"
#include "shm/topics/topic_reader.h"

#define IDEMPOTENCY_WINDOW_MS 600000
#define FINISH_TIMERS_MAX 250000

struct event_base;
struct topic_table;

/* A finish timer from the state file of history format 1. */
struct old_timer {
    uint64_t position; /* it takes the records up to here into account */
    uint64_t time_ms;
    uint64_t duration_ms; /* 0: the timer is over */
    struct text topic;
};

/* Opens the index, or rebuilds it if it is missing or damaged, and recovers the log, of which the
 * table becomes the observer. Blocks. `old_timers` is an array of struct old_timer in order of
 * position, and counts only in a rebuild. Borrows the config until topic_table_configure. */
struct topic_table *topic_table_open(struct event_base *base, struct log_writer *log,
                                     const struct config *config, struct text old_timers,
                                     struct error *error);
void topic_table_configure(struct topic_table *table, const struct config *config);
/* Goes on with the deletions that are under way, for at most this long. Blocks. */
void topic_table_finish_deletions(struct topic_table *table, uint64_t timeout_ms);
/* Saves the index, so that the next start reads no record. Blocks. Call it before
 * log_writer_finish. Returns 0 or an errno value. */
int topic_table_save(struct topic_table *table);
/* Call it before log_writer_close, once compaction has stopped. */
void topic_table_close(struct topic_table *table);

/* True once the index is on disk, with all that it took over from history format 1. */
bool topic_table_is_saved(const struct topic_table *table);
/* Saves the index in the background. topic_table_is_saving is true until that has ended. */
void topic_table_begin_save(struct topic_table *table);
bool topic_table_is_saving(const struct topic_table *table);
/* True if the last save and the records after it give the present state, so that an upgrade does
 * not need topic_table_save. */
bool topic_table_can_be_replayed(const struct topic_table *table);
/* A reader has found damage, so the index is rebuilt from the log. */
void topic_table_report_damage(struct topic_table *table);

/* The shared memory for topic_reader_open. */
int topic_table_descriptor(const struct topic_table *table);
/* The master's own reader, for listings. It may block. */
struct topic_reader *topic_table_reader(struct topic_table *table);

/* The committed row; all zeros for an unknown topic. If it has a timer, `written_ms` is moved by
 * the steps that the wall clock has taken since, so that it still measures the topic's silence. */
int topic_table_get(struct topic_table *table, struct text topic, struct topic_row *out);

struct idempotency_match {
    uint64_t position; /* of the event; 0 if the key is not known */
    uint64_t digest;
};

/* A key is known for IDEMPOTENCY_WINDOW_MS, and no longer than its event is retained. */
int topic_table_find_key(struct topic_table *table, struct text key, uint64_t now_us,
                         struct idempotency_match *out);

/* For a topic whose row has `settings`. */
int topic_table_durable(struct topic_table *table, struct text name, struct durable_view *out);
/* How many forks a stream has. A fork counts until a wildcard's deletion has reached it. */
int topic_table_forks(struct topic_table *table, struct text name, uint64_t generation,
                      uint64_t *out);
/* `key` is from durable_producer_key. *out gets no id. */
int topic_table_producer(struct topic_table *table, struct text key, struct durable_producer *out,
                         bool *is_known);

/* How many topics have a finish_after timer running. The rules bound it by FINISH_TIMERS_MAX. */
uint64_t topic_table_finish_timers(const struct topic_table *table);

/* The bytes of a segment list that eviction may not free: everything readable with keep: "all",
 * and each topic's newest event and end with keep: "latest". There, an event counts once for each
 * topic of which it is the newest. The rules answer storage_full when a
 * publish would take this past the class's max_bytes. */
uint64_t topic_table_kept_bytes(const struct topic_table *table, unsigned segment_list);

struct tenant_usage {
    uint64_t finish_timers;
    uint64_t kept_bytes; /* an event counts once for each of the tenant's topics that has it */
};

/* Absent if the topic belongs to no tenant. */
struct text topic_table_tenant_of(const struct topic_table *table, struct text topic);
/* For a moment after tenants.topics has changed, the numbers may be too low. */
int topic_table_tenant(struct topic_table *table, struct text tenant, struct tenant_usage *out);
/* The configuration's limits on those numbers; 0 means none. */
struct tenant_usage topic_table_tenant_limits(const struct topic_table *table);

enum topic_timer {
    TOPIC_TIMER_FINISH, /* finish_after has passed: finish the topic as abandoned */
    TOPIC_TIMER_TTL,    /* ttl has passed: delete the topic */
};

struct topic_table_listener {
    void *context;
    /* Called again every half second, until a committed record stops or restarts the timer. */
    void (*expired)(void *context, struct text topic, const struct topic_row *row,
                    enum topic_timer timer);
    /* The deletion record at `position` has been applied to `topics` topics that were in use, and
     * their bytes no longer count. Called from the loop, after the commit, in order of position.
     * The events were unreadable from the commit on. */
    void (*deleted)(void *context, uint64_t position, uint64_t topics);
    uint64_t grace_ms; /* added to each timer */
};

/* True while changes come faster than the index is written. Unless publishing slows down, records
 * will soon be refused. */
bool topic_table_is_behind(const struct topic_table *table);

void topic_table_listen(struct topic_table *table, const struct topic_table_listener *listener);

/* From now on, calls `observe` for each record as it is committed. */
typedef void record_observer(void *context, const struct record *record);
void topic_table_observe_records(struct topic_table *table, record_observer *observe,
                                 void *context);
