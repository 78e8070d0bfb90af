/* What the publish rules need to know about committed records. It comes from the topic table and
 * from the log's writer. Functions that return an int give 0 or an errno value. */
#pragma once

#include "broker/log/writer.h"
#include "broker/topics/topic_table.h"

#define TOPIC_TIMER_COUNT 2

/* The part of a topic's row that decisions depend on. All zeros is an unknown topic. */
struct topic_state {
    bool exists;
    uint64_t end;                         /* the position of its end; 0 if it is open */
    uint64_t timer_ms[TOPIC_TIMER_COUNT]; /* by enum topic_timer; 0 if it has no such timer */
    uint64_t written_ms;                  /* the wall time from which the timers count */
    uint64_t settings; /* the position of its newest state; 0 unless it is a durable stream */
    uint64_t last_event_bytes; /* the size of its newest event; used in classes that keep events */
};

/* The amounts that the rules limit. An index below LOG_SEGMENT_LISTS means the bytes that are kept
 * in that segment list. */
enum {
    USAGE_FINISH_TIMERS = LOG_SEGMENT_LISTS,
    USAGE_COUNT,
};

struct committed_state {
    struct topic_table *table;
    const struct log_writer *writer;
};

int committed_state_topic(const struct committed_state *state, struct text topic,
                          struct topic_state *out);
int committed_state_key(const struct committed_state *state, struct text key, uint64_t now_us,
                        struct idempotency_match *out);
/* The position of the last deletion of the topic or of a wildcard that covers it, or 0. */
int committed_state_last_deletion(const struct committed_state *state, struct text topic,
                                  uint64_t *position);
/* Sets *out if this node of a cluster has missed a body of the durable stream, and has read a later
 * record. A stream whose creation is not committed has missed none. */
int committed_state_missed_bodies(const struct committed_state *state, struct text name,
                                  uint64_t generation, bool *out);
uint64_t committed_state_usage(const struct committed_state *state, unsigned usage);
