/* Collects the figures from which `stats`, `health` and the metrics are written. Verdicts are
 * worked out afresh, not taken from the audit's last pass. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "base/model/status.h"
#include "shm/streams/table_reader.h"

struct stats_snapshot {
    const struct admin *admin;
    uint64_t now_ms;
    struct stream_counters total;
    uint64_t by_cause[CAUSE_COUNT]; /* live streams that are stuck or leaked, by cause */
    uint64_t stuck, leaked;
    struct history_status history;
};

typedef void stats_snapshot_writer(const struct stats_snapshot *snapshot, struct buffer *out);

/* Returns a job that takes a snapshot and passes it to `write`, which writes the job's answer. On
 * failure, returns NULL and sets `error`. */
struct sliced_job *stats_snapshot_job_new(struct admin *admin, stats_snapshot_writer *write,
                                          struct error *error);
