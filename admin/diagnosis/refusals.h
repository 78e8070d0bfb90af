/* The node's refusals: those in the running workers' stream tables, and the master's log. That
 * has the commands that the master refused, and the latest refusals that earlier workers left. */
#pragma once

#include "admin/streams/worker_totals.h"
#include "shm/streams/refusal_log.h"

struct admin;

/* Goes through the last REFUSALS_KEPT refusals, newest first. It is valid only until a worker
 * starts or ends. */
struct refusal_walk {
    size_t source_count, taken;
    struct refusal_source {
        const struct refusal_log *log;
        uint64_t remaining; /* the next entry is the one before this position */
        uint64_t next_us;   /* that entry's time */
    } sources[MAX_WORKER_SLOTS + 1];
};

void refusal_walk_begin(struct refusal_walk *walk, const struct admin *admin);
bool refusal_walk_next(struct refusal_walk *walk, struct refusal *out);

/* True if the refusal is of this subject, verified or not. */
bool refusal_has_subject(const struct refusal *refusal, struct text subject);

/* Counts every refusal since the start. `out` must be all zeros. */
void refusals_sum(const struct admin *admin, struct refusal_counts *out);

/* Call this before an ended worker's stream table is destroyed. */
void refusals_keep(struct admin *admin, const struct stream_table *stream_table);

/* See base/os/handover.h. */
void refusals_save(const struct admin *admin, struct buffer *out);
void refusals_restore(struct admin *admin, struct binary_reader *in);
