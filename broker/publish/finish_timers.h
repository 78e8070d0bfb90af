/* The timers behind `finish_after`, which end a topic as abandoned when it has been silent for too
 * long. A timer's state follows from the topic's records in the log. When a record that a timer
 * depends on is evicted, the timer is written to the state file, so that it survives a restart. */
#pragma once

#include "base/model/publication.h"
#include "base/util/list.h"
#include "broker/log/state_file.h"
#include "broker/publish/topic_table.h"

#define FINISH_TIMERS_MAX 250000

struct finish_timers {
    struct topic_table *topics;
    struct state_file *state_file;
    /* Called when the topic has been silent for too long, and again at intervals until its end is
     * committed. */
    void (*expired)(void *context, struct topic *topic);
    void *context;
    uint64_t grace_ms; /* added to the duration of every timer */

    struct timer_heap *heap;
    struct list all;
    size_t count;   /* includes stopped timers, which last as long as their topics */
    size_t running; /* at most FINISH_TIMERS_MAX */
};

/* The caller sets the fields above `heap` first. Returns false if out of memory. */
bool finish_timers_init(struct finish_timers *timers, struct event_base *base);
void finish_timers_free(struct finish_timers *timers);

/* Restores a timer from a record of the state file, before the log is recovered. Returns false if
 * out of memory. */
bool finish_timers_restore(struct finish_timers *timers, const struct record *record);
/* Call this after the log has been recovered, with its last position. */
void finish_timers_end_recovery(struct finish_timers *timers, uint64_t committed);
/* Adds again every timer that is in the state file, when that file is compacted. */
void finish_timers_write_all(struct finish_timers *timers);

/* Allocates the memory that committing this record will need, so that the commit cannot fail. */
bool finish_timers_reserve(struct finish_timers *timers, const struct record *record);
/* Starts, restarts or stops the timers of the record's topics. */
void finish_timers_commit_record(struct finish_timers *timers, const struct record *record);
/* Call this after topic_subtract_record, for a record that was evicted or rolled back. */
void finish_timers_remove_record(struct finish_timers *timers, struct topic *topic,
                                 const struct record *record);

/* False if the publication would start a timer while FINISH_TIMERS_MAX are already running. */
bool finish_timers_have_room(const struct finish_timers *timers,
                             const struct publication *publication);

void finish_timer_read(const struct finish_timer *timer, uint64_t *duration_ms, uint64_t *since_ms);
