/* Keeps copies of the events that some stream has partly sent. Half an event cannot be taken back,
 * and the log may evict it at any moment. All of an event's readers share one copy. */
#pragma once

#include "base/util/hash_table.h"
#include "shm/log/reader.h"

/* The limit for all copies together. An event that does not fit is read from the log each time. If
 * it is then evicted, the streams that are sending it are disconnected, and their clients resume.
 */
#define PARTIAL_EVENTS_MAX_BYTES (64u << 20)

/* All zeros is empty. */
struct partial_events {
    struct hash_table by_position;
    size_t copied_bytes;
};

struct partial_event {
    struct hash_node node; /* its hash is the event's position */
    size_t readers;
    char *copy; /* NULL if the event did not fit */
    /* These two point into `copy`. */
    struct log_entry entry;
    struct record record;
};

/* Adds a reader to the event. Returns NULL if memory runs out. */
struct partial_event *partial_events_acquire(struct partial_events *partial_events,
                                             const struct log_entry *entry);
void partial_events_release(struct partial_events *partial_events,
                            struct partial_event *partial_event);

/* Every event must have been released. */
void partial_events_free(struct partial_events *partial_events);
