/* Schedules compactions, and reports those that fail. */
#include "broker/log/compaction/compactor.h"

#include "base/os/activity.h"
#include "base/os/degradation.h"
#include "base/os/job_thread.h"
#include "base/util/clock.h"
#include "broker/log/compaction/compaction.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define RETRY_MS 1000
#define POINT_TIMEOUT_MS 30000
#define LONGEST_HOLD_MS 1000
#define THREAD_NICENESS 5

struct compactor {
    struct log_writer *writer;
    struct callback files_changed;
    struct job_thread *thread;
    struct job job;
    struct compaction *compaction; /* or NULL */
    bool is_working, is_stopping, has_failed;
    uint64_t started_ms, worked_ms, retry_ms; /* monotonic */
    struct erasure erasure;
};

static void work(struct job *job)
{
    struct compactor *compactor = container_of(job, struct compactor, job);
    /* On Linux this affects only the calling thread. */
    (void)setpriority(PRIO_PROCESS, (id_t)gettid(), THREAD_NICENESS);
    compaction_work(compactor->compaction);
}

static void finish(struct compactor *compactor, int errnum)
{
    compaction_free(compactor->compaction);
    compactor->compaction = NULL;
    compactor->writer->is_compacting = false;
    compactor->retry_ms = errnum ? clock_monotonic_ms() + RETRY_MS : 0;
    /* EAGAIN means that the log's owner cannot judge records for the moment. */
    compactor->has_failed = errnum && errnum != EAGAIN && !compactor->writer->is_compaction_paused;
    if (!errnum || compactor->has_failed)
        activity_count_result(ACTIVITY_COMPACTIONS, !errnum);
    if (compactor->has_failed)
        degradation_report(DEGRADED_COMPACTION_FAILING, "%s", strerror(errnum));
    callback_call(compactor->files_changed);
}

static void start(struct compactor *compactor, uint64_t now_ms)
{
    struct plan plan;
    if (now_ms < compactor->retry_ms || compactor->writer->is_compaction_paused)
        return;
    compactor->started_ms = now_ms;
    if (plan_choose(compactor->writer, &plan))
        compactor->compaction = compaction_new(compactor->writer, &plan);
    else
        compactor->has_failed = false;
    compactor->writer->is_compacting = compactor->compaction != NULL;
}

static void proceed(struct compactor *compactor, uint64_t now_ms)
{
    struct compaction *compaction = compactor->compaction;
    if (compaction_step(compaction) == COMPACTION_POINT) {
        if (now_ms > compactor->worked_ms + POINT_TIMEOUT_MS ||
            compactor->writer->is_compaction_paused)
            compaction_cancel(compaction);
        compaction_advance(compaction);
    }
    enum compaction_step step = compaction_step(compaction);
    if (step == COMPACTION_DONE || step == COMPACTION_FAILED) {
        finish(compactor, compaction_error(compaction));
    } else if (step != COMPACTION_POINT) {
        compactor->is_working = true;
        job_thread_submit(compactor->thread, &compactor->job);
    }
}

void compactor_poll(struct compactor *compactor)
{
    struct log_writer *writer = compactor->writer;
    uint64_t now_ms = clock_monotonic_ms();
    if (compactor->is_stopping)
        return;
    if (compactor->compaction && !compactor->is_working)
        proceed(compactor, now_ms);
    erasure_update(&compactor->erasure, writer, now_ms);
    if (!compactor->compaction) {
        start(compactor, now_ms);
        if (compactor->compaction)
            proceed(compactor, now_ms);
    }
    if (writer->retired_files.length > 0)
        log_request_point(writer);

    if (compactor->has_failed)
        return;
    if (erasure_is_overdue(&compactor->erasure, writer, now_ms))
        degradation_report(DEGRADED_COMPACTION_FAILING, "history.erase_within has passed");
    else
        degradation_clear(DEGRADED_COMPACTION_FAILING);
}

bool compactor_is_behind(const struct compactor *compactor)
{
    return compactor->compaction && !compactor->has_failed && plan_is_overfull(compactor->writer) &&
           clock_monotonic_ms() < compactor->started_ms + LONGEST_HOLD_MS;
}

bool log_writer_pause_compaction(struct log_writer *writer, bool is_paused)
{
    writer->is_compaction_paused = is_paused;
    return !writer->is_compacting;
}

static void on_worked(struct job *job)
{
    struct compactor *compactor = container_of(job, struct compactor, job);
    compactor->is_working = false;
    compactor->worked_ms = clock_monotonic_ms();
    if (!compactor->is_stopping || compaction_step(compactor->compaction) == COMPACTION_RENAME)
        compaction_advance(compactor->compaction);
    compactor_poll(compactor);
}

static void on_point_finished(void *context)
{
    struct compactor *compactor = context;
    callback_call(compactor->files_changed);
    compactor_poll(compactor);
}

struct compactor *compactor_new(struct event_base *base, struct log_writer *writer,
                                struct callback files_changed)
{
    struct compactor *compactor = calloc(1, sizeof *compactor);
    if (!compactor)
        return NULL;
    compactor->thread = job_thread_new(base);
    if (!compactor->thread) {
        free(compactor);
        return NULL;
    }
    compactor->writer = writer;
    compactor->files_changed = files_changed;
    compactor->job = (struct job){.run = work, .done = on_worked};
    writer->point_finished = (struct callback){on_point_finished, compactor};
    return compactor;
}

void compactor_free(struct compactor *compactor)
{
    if (!compactor)
        return;
    compactor->is_stopping = true;
    compactor->writer->point_finished = (struct callback){0};
    if (compactor->compaction)
        compaction_cancel(compactor->compaction);
    job_thread_free(compactor->thread);
    /* A temporary file may hold data that is deleted by now. */
    if (compactor->compaction && compaction_step(compactor->compaction) != COMPACTION_DONE)
        compaction_discard(compactor->compaction);
    compaction_free(compactor->compaction);
    free(compactor);
}
