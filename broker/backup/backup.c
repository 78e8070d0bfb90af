/* A backup is what the folder would hold after a crash at one instant, so the ordinary recovery
 * restores it. The steps are:
 *
 * 1. Loop: stop the log from removing files, and wait until no compaction is under way.
 * 2. Thread: open the topic index. It must not be newer than the snapshot.
 * 3. Loop: take the snapshot of the log.
 * 4. Thread: open the segments.
 * 5. Loop: let removal and compaction go on.
 * 6. Thread: copy the open files, which is the only slow step. */
#include "broker/backup/backup.h"

#include "base/os/activity.h"
#include "base/os/job_thread.h"
#include "base/os/logging.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/backup/copy.h"

#include <event2/event.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#define COMPACTION_POLL_MS 10
#define CANCEL_TIMEOUT_MS 1000

struct backup {
    struct backup **running;
    struct log_writer *writer;
    struct completion completion;
    struct event *poll;
    struct job_thread *thread;

    /* The thread owns `copy` and `has_failed` while `has_job` is set. */
    struct job job;
    bool has_job, has_failed;
    bool (*step)(struct backup_copy *copy);
    struct backup_copy copy;
};

static void free_memory(struct job *job)
{
    struct backup *backup = container_of(job, struct backup, job);
    backup_copy_free(&backup->copy);
    free(backup);
}

/* Does everything to end the backup that does not involve its thread. */
static void detach(struct backup *backup)
{
    log_writer_hold_files(backup->writer, false);
    *backup->running = NULL;
    if (backup->poll)
        event_free(backup->poll);
}

/* `error` is NULL on success. No job may be pending. */
static void finish(struct backup *backup, const struct error *error)
{
    if (error)
        logging_warning("backup failed: %s", error->message);
    else
        logging_info("backed up %" PRIu64 " bytes to %s", backup->copy.bytes,
                     backup->copy.target_path);
    activity_count_result(ACTIVITY_BACKUPS, !error);
    if (!error)
        activity_set(ACTIVITY_LAST_BACKUP_MS, clock_wall_ms());
    detach(backup);
    job_thread_free(backup->thread);
    completion_call(backup->completion,
                    &(struct outcome){.error = error, .count = backup->copy.bytes});
    free_memory(&backup->job);
}

static void run_step(struct job *job)
{
    struct backup *backup = container_of(job, struct backup, job);
    backup->has_failed = !backup->step(&backup->copy);
    if (backup->has_failed || backup->step == backup_copy_write)
        backup_copy_close_files(&backup->copy);
}

static void submit(struct backup *backup, bool (*step)(struct backup_copy *copy))
{
    backup->step = step;
    backup->has_job = true;
    job_thread_submit(backup->thread, &backup->job);
}

static const struct error no_memory = {ERROR_UNAVAILABLE, "out of memory"};
static const struct error stopping = {ERROR_UNAVAILABLE,
                                      "the broker stopped before the backup was complete"};

static void on_step_done(struct job *job)
{
    struct backup *backup = container_of(job, struct backup, job);
    backup->has_job = false;
    if (backup->copy.is_cancelled)
        return;
    if (backup->has_failed) {
        finish(backup, &backup->copy.error);
    } else if (backup->step == backup_copy_open_index) {
        if (log_snapshot_take(backup->writer, &backup->copy.snapshot))
            submit(backup, backup_copy_open_segments);
        else
            finish(backup, &no_memory);
    } else if (backup->step == backup_copy_open_segments) {
        log_writer_hold_files(backup->writer, false);
        submit(backup, backup_copy_write);
    } else {
        finish(backup, NULL);
    }
}

static void on_poll(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct backup *backup = context;
    if (log_writer_hold_files(backup->writer, true))
        submit(backup, backup_copy_open_index);
    else if (!loop_set_timer(backup->poll, COMPACTION_POLL_MS))
        finish(backup, &no_memory);
}

static bool check_request(const struct backup *running, struct text dir, struct error *error)
{
    if (!text_starts_with(dir, TEXT("/")) || dir.length >= PATH_MAX || !text_is_printable(dir))
        return error_set(error, ERROR_BAD_REQUEST,
                         "\"dir\" must be an absolute path, as in \"/var/backups/sse-1\"");
    return !running ||
           error_set(error, ERROR_UNAVAILABLE, "a backup to %s is running; wait until it is done",
                     running->copy.target_path);
}

void backup_start(struct backup **running, struct event_base *base, struct log_writer *writer,
                  struct text dir, struct completion completion)
{
    struct error error = no_memory;
    struct backup *backup = check_request(*running, dir, &error) ? malloc(sizeof *backup) : NULL;
    if (!backup) {
        completion_fail(completion, &error);
        return;
    }
    *running = backup;
    *backup = (struct backup){
        .running = running,
        .writer = writer,
        .completion = completion,
        .poll = evtimer_new(base, on_poll, backup),
        .thread = job_thread_new(base),
        .job = {.run = run_step, .done = on_step_done, .discard = free_memory},
        /* An abandoned thread may outlive the writer's descriptor. */
        .copy.source = fcntl(log_writer_folder(writer), F_DUPFD_CLOEXEC, 0),
    };
    text_copy(backup->copy.target_path, dir);
    if (backup->poll && backup->thread && backup->copy.source >= 0) {
        event_active(backup->poll, EV_TIMEOUT, 0);
        return;
    }
    error_set(&error, ERROR_UNAVAILABLE, "cannot start the backup: %m");
    finish(backup, &error);
}

void backup_cancel(struct backup *backup)
{
    if (!backup)
        return;
    backup->copy.is_cancelled = true;
    if (backup->has_job && !job_thread_wait_for_result(backup->thread, CANCEL_TIMEOUT_MS)) {
        detach(backup);
        completion_fail(backup->completion, &stopping);
        job_thread_abandon(backup->thread);
        return;
    }
    job_thread_wait(backup->thread);
    bool is_complete = backup->step == backup_copy_write && !backup->has_failed;
    finish(backup, is_complete ? NULL : &stopping);
}
