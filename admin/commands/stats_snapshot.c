/* The job that takes a stats snapshot. It visits only the streams that may be stuck or leaked, so
 * on a healthy broker its cost does not depend on the number of streams. */
#include "admin/commands/stats_snapshot.h"

#include "admin/audit/audit.h"
#include "admin/context.h"

struct snapshot_job {
    struct sliced_job job;
    struct stream_iterator iterator;
    struct stats_snapshot snapshot;
    stats_snapshot_writer *write;
};

static bool count_stream(void *context, const struct iterator_item *item)
{
    struct snapshot_job *snapshot_job = context;
    struct stream_info info;
    if (audit_inspect_stream(snapshot_job->job.admin->audit, item, &info, NULL)) {
        snapshot_job->snapshot.by_cause[info.verdict.cause]++;
        snapshot_job->snapshot.stuck += verdict_is_stuck(info.verdict);
        snapshot_job->snapshot.leaked += cause_is_leak(info.verdict.cause);
    }
    return true;
}

static bool step(struct sliced_job *job, struct slice slice)
{
    struct snapshot_job *snapshot_job = container_of(job, struct snapshot_job, job);
    struct admin *admin = job->admin;
    if (iterator_run(&snapshot_job->iterator, admin, slice, count_stream, snapshot_job) !=
        ITERATOR_DONE)
        return false;
    struct stats_snapshot *snapshot = &snapshot_job->snapshot;
    snapshot->admin = admin;
    snapshot->now_ms = clock_monotonic_ms();
    worker_totals_sum(admin->totals, &snapshot->total);
    admin->master.history_status(admin->master.context, &snapshot->history);
    snapshot_job->write(snapshot, &job->answer);
    return true;
}

struct sliced_job *stats_snapshot_job_new(struct admin *admin, stats_snapshot_writer *write,
                                          struct error *error)
{
    struct snapshot_job *snapshot_job = job_new(admin, sizeof *snapshot_job, error);
    if (!snapshot_job)
        return NULL;
    snapshot_job->job.step = step;
    snapshot_job->iterator.scope = SCOPE_STUCK_OR_LEAKED;
    snapshot_job->write = write;
    return &snapshot_job->job;
}
