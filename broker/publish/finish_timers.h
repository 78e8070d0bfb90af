/* The finish_after waits. The log's records say what they are; when a record that a wait rests on
 * is evicted, a note takes its place. */
#pragma once

#include "base/model/publication.h"
#include "base/util/list.h"
#include "broker/log/state_file.h"
#include "broker/publish/topic_table.h"

#define FINISH_TIMERS_MAX 250000

struct finish_timers {
    struct topic_table *topics;
    struct state_file *state_file;
    /* The topic has been silent for too long. Comes again until its end is committed. */
    void (*expired)(void *context, struct topic *topic);
    void *context;
    uint64_t grace_ms; /* added to each wait */

    struct timer_heap *heap;
    struct list all;
    size_t count;   /* with those that are over, which last as long as their topics */
    size_t running; /* FINISH_TIMERS_MAX bounds these */
};

/* The fields above `timers` are the caller's to set first. False without memory. */
bool finish_timers_init(struct finish_timers *timers, struct event_base *base);
void finish_timers_free(struct finish_timers *timers);

/* Before the log is recovered; false without memory. */
bool finish_timers_restore(struct finish_timers *timers, const struct record *record);
/* After it, with its last position. */
void finish_timers_end_recovery(struct finish_timers *timers, uint64_t committed);
void finish_timers_write_all(struct finish_timers *timers);

/* Sets aside the memory that committing this record will need. */
bool finish_timers_reserve(struct finish_timers *timers, const struct record *record);
void finish_timers_commit_record(struct finish_timers *timers, const struct record *record);
/* Call after topic_subtract_record, for a record that was evicted or withdrawn. */
void finish_timers_remove_record(struct finish_timers *timers, struct topic *topic,
                                 const struct record *record);

/* False if the publication would start a wait beyond FINISH_TIMERS_MAX. */
bool finish_timers_have_room(const struct finish_timers *timers,
                             const struct publication *publication);
