/* Only troubled slots are visited, so a healthy broker's census costs the same at any size. */
#include "admin/commands/stats_snapshot.h"

#include "admin/audit/audit.h"
#include "admin/context.h"

struct census_job {
    struct job job;
    struct sweep sweep;
    struct census census;
    census_writer *write;
};

static bool count(void *context, const struct sweep_stop *stop)
{
    struct census_job *taking = context;
    struct view view;
    if (audit_view(taking->job.admin->audit, stop, &view, NULL)) {
        taking->census.by_cause[view.verdict.cause]++;
        taking->census.stuck += verdict_is_stuck(view.verdict);
        taking->census.leaked += cause_is_leak(view.verdict.cause);
    }
    return true;
}

static bool step(struct job *job, struct slice slice)
{
    struct census_job *taking = container_of(job, struct census_job, job);
    struct admin *admin = job->admin;
    if (sweep_run(&taking->sweep, admin, slice, count, taking) != SWEEP_DONE)
        return false;
    struct census *census = &taking->census;
    census->admin = admin;
    census->now_ms = clock_monotonic_ms();
    books_total(&admin->books, &census->total);
    admin->host.history_status(admin->host.context, &census->history);
    taking->write(census, &job->answer);
    return true;
}

struct job *census_take(struct admin *admin, census_writer *write, struct error *error)
{
    struct census_job *taking = job_new(admin, sizeof *taking, error);
    if (!taking)
        return NULL;
    taking->job.step = step;
    taking->sweep.scope = SWEEP_TROUBLED;
    taking->write = write;
    return &taking->job;
}
