/* Drives the log's eviction from the loop: trims in slices and on time, saves checkpoints, and has
 * the files that are left over removed. */
#pragma once

#include "base/os/job_thread.h"
#include "broker/log/writer.h"

struct retention;

struct retention_hooks {
    void *context;
    /* Records were evicted, other than by retention_trim. */
    void (*trimmed)(void *context);
    /* Evicted records are about to be gone for good: queue on the janitor what must outlive them.
     */
    void (*releasing)(void *context);
};

/* NULL without memory. Drain the janitor before retention_free. */
struct retention *retention_new(struct event_base *base, struct log_writer *writer,
                                struct disk *janitor, const struct retention_hooks *hooks);
void retention_free(struct retention *retention);

/* Call after a commit of this many bytes, and when the budgets change. True if it evicted. */
bool retention_trim(struct retention *retention, size_t committed_bytes);
/* Call a few times a second. */
void retention_tick(struct retention *retention);
