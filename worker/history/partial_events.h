/* Tracks the events that some stream has partly sent. Half an event cannot be taken back, so if
 * such an event is evicted, it is copied, once for all of its readers. Nothing is copied until
 * then. */
#pragma once

#include "base/util/hash_table.h"
#include "shm/log/reader.h"

/* The limit for all copies together. If an evicted event does not fit, the streams that are sending
 * it are disconnected, and their clients resume. */
#define PARTIAL_EVENTS_MAX_BYTES (64u << 20)

/* All zeros is empty. */
struct partial_events {
    struct hash_table by_position;
    size_t copied_bytes;
};

struct partial_event {
    struct hash_node node; /* its hash is the event's position */
    size_t readers;
    char *copy;             /* NULL unless the event was evicted and copied */
    struct log_entry entry; /* points into `copy` */
};

/* Adds a reader to the event at `position`. Returns NULL if memory runs out. */
struct partial_event *partial_events_acquire(struct partial_events *partial_events,
                                             uint64_t position);
void partial_events_release(struct partial_events *partial_events,
                            struct partial_event *partial_event);

/* Call this for each evicted entry. It copies the entry if a stream has partly sent it. */
void partial_events_copy_evicted(struct partial_events *partial_events,
                                 const struct log_entry *entry);

/* Every event must have been released. */
void partial_events_free(struct partial_events *partial_events);
