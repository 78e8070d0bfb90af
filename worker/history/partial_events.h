/* The events that some stream has sent in part. Half an event cannot be taken back, so one that is
 * evicted meanwhile is copied, once for all of its readers. Until then nothing is copied. */
#pragma once

#include "base/util/hash_table.h"
#include "shm/log/reader.h"

/* For all copies together. Readers of an event that does not fit are cut off, and resume. */
#define PARTIAL_EVENTS_MAX_BYTES (64u << 20)

/* All zeros is empty. */
struct partial_events {
    struct hash_table by_position;
    size_t copied_bytes;
};

struct partial_event {
    struct hash_node node; /* its hash is the sequence number */
    size_t readers;
    char *copy;             /* NULL unless it was evicted and rescued */
    struct log_entry entry; /* points into `copy` */
};

/* NULL without memory. */
struct partial_event *partial_events_acquire(struct partial_events *partial_events,
                                             uint64_t position);
void partial_events_release(struct partial_events *partial_events,
                            struct partial_event *partial_event);

/* Call for each evicted entry. */
void partial_events_copy_evicted(struct partial_events *partial_events,
                                 const struct log_entry *entry);

/* Every reader must have left. */
void partial_events_free(struct partial_events *partial_events);
