/* The finish_after waits. The log's records say what they are; when a record that a wait rests on
 * is evicted, a note takes its place. */
#pragma once

#include "base/model/publication.h"
#include "base/util/list.h"
#include "broker/log/state_file.h"
#include "broker/publish/topic_table.h"

#define WAITS_MAX 250000

struct waits {
    struct catalog *catalog;
    struct notes *notes;
    /* The topic has been silent for too long. Comes again until its end is committed. */
    void (*expired)(void *context, struct topic *topic);
    void *context;
    uint64_t grace_ms; /* added to each wait */

    struct timer_heap *timers;
    struct list all;
    size_t count;   /* with those that are over, which last as long as their topics */
    size_t running; /* WAITS_MAX bounds these */
};

/* The fields above `timers` are the caller's to set first. False without memory. */
bool waits_init(struct waits *waits, struct event_base *base);
void waits_free(struct waits *waits);

/* Before the log is recovered; false without memory. */
bool waits_restore(struct waits *waits, const struct record *note);
/* After it, with its last position. */
void waits_restored(struct waits *waits, uint64_t committed);
void waits_restate(struct waits *waits);

/* Sets aside the memory that committing this record will need. */
bool waits_prepare(struct waits *waits, const struct record *record);
void waits_commit(struct waits *waits, const struct record *record);
/* Call after topic_subtract, for a record that was evicted or withdrawn. */
void waits_release(struct waits *waits, struct topic *topic, const struct record *record);

/* False if the publication would start a wait beyond WAITS_MAX. */
bool waits_have_room(const struct waits *waits, const struct publication *publication);
