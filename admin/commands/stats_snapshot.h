/* The figures behind `stats`, `health` and the metrics, with every verdict as of now. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "base/model/status.h"
#include "shm/streams/table_reader.h"

struct stats_snapshot {
    const struct admin *admin;
    uint64_t now_ms;
    struct stream_counters total;
    uint64_t by_cause[CAUSE_COUNT]; /* live streams */
    uint64_t stuck, leaked;
    struct history_status history;
};

typedef void stats_snapshot_writer(const struct stats_snapshot *snapshot, struct buffer *out);

/* A job whose answer is what `write` makes of the census. NULL, with a problem, on failure. */
struct job *stats_snapshot_job_new(struct admin *admin, stats_snapshot_writer *write,
                                   struct error *error);
