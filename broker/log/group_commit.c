/* The first append in a turn of the loop activates the `flush` event, which writes the whole batch
 * to the page cache. What happens next depends on history.sync:
 *
 * - With "always", the batch is committed only after the fsync thread has synced it. The next batch
 *   collects records meanwhile.
 * - Otherwise the batch is committed at once, and a periodic fsync follows later.
 *
 * If a write or an fsync fails, everything uncommitted is rolled back, and its callers get the
 * error. The disk is then probed periodically until it works again. */
#include "broker/log/group_commit.h"

#include "base/model/topic.h"
#include "base/os/degradation.h"
#include "base/os/disk_task.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/log/disk_probe.h"
#include "broker/log/eviction_timer.h"
#include "shm/log/files.h"

#include <errno.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>

#define TICK_MS 250
#define TICKS_PER_SYNC 2
#define CONGESTED_BYTES (1u << 20)
#define CONGESTED_WAITERS 8192

/* A caller that is waiting for a position to be committed. */
struct waiter {
    struct completion completion;
    uint64_t position;
    struct error *refusal; /* owned; or NULL */
};

struct group_commit {
    struct log_writer *writer;
    struct callback log_changed;
    struct callback batch_done;
    struct job_thread *fsync_thread, *delete_thread;
    struct eviction_timer *eviction;
    struct event *flush, *tick;
    struct disk_task write_task, tick_task;
    bool sync_always;
    uint64_t stuck_after_ms;

    uint64_t appended;
    int append_error;
    struct buffer waiting;             /* the waiters of the batch that is collecting records */
    struct buffer writing;             /* the waiters of the batch that has been written */
    size_t written_bytes;              /* 0 unless a batch is between its write and its commit */
    uint64_t batch_sync_started_ms;    /* monotonic; 0 unless a batch waits for its fsync */
    uint64_t periodic_sync_started_ms; /* monotonic */

    struct file_job batch_sync, periodic_sync, probe;
    bool has_unsynced, is_syncing, is_probing;
    unsigned ticks;

    struct error error; /* ERROR_NONE while writing works */
    /* The errno of a failed fsync. While it is set no write is tried, because a write to the page
     * cache would succeed without showing that the disk works. */
    int sync_error;
    size_t failed_write_bytes; /* for sizing the disk probe */
};

void completion_succeed(struct completion completion, struct event_id id)
{
    char text[EVENT_ID_BYTES];
    struct outcome outcome = {0};
    if (id.epoch != 0)
        outcome.id = (struct text){text, event_id_format(id, text)};
    completion_call(completion, &outcome);
}

static void record_failure(struct group_commit *group, int errnum)
{
    error_set(&group->error, errnum == ENOMEM ? ERROR_UNAVAILABLE : ERROR_STORAGE_FULL,
              "cannot write to history.dir: %s", strerror(errnum));
    degradation_report(DEGRADED_HISTORY_UNWRITABLE, "%s", group->error.message);
}

static void record_success(struct group_commit *group)
{
    degradation_clear(DEGRADED_HISTORY_UNWRITABLE);
    group->error.code = ERROR_NONE;
    group->sync_error = 0;
}

static void answer(struct group_commit *group, const struct waiter *waiter,
                   const struct error *failure)
{
    if (failure || waiter->refusal)
        completion_fail(waiter->completion, failure ? failure : waiter->refusal);
    else
        completion_succeed(waiter->completion, log_writer_id(group->writer, waiter->position));
}

/* A completion may publish again and add waiters, so detach the list before going through it. */
static void answer_all(struct group_commit *group, struct buffer *list, const struct error *failure)
{
    struct buffer taken = *list;
    *list = (struct buffer){0};
    const struct waiter *waiters = (void *)taken.bytes;
    for (size_t i = 0; i < taken.length / sizeof *waiters; i++) {
        answer(group, &waiters[i], failure);
        free(waiters[i].refusal);
    }
    buffer_clear(&taken);
    if (list->bytes)
        buffer_free(&taken);
    else
        *list = taken;
}

static void fail_batches(struct group_commit *group, int errnum)
{
    group->appended = log_writer_shared(group->writer)->committed;
    group->append_error = 0;
    group->failed_write_bytes = group->written_bytes;
    record_failure(group, errnum);
    struct error error = group->error;
    struct buffer waiting = group->waiting;
    group->waiting = (struct buffer){0};
    /* Rolling back may wait for the disk. What is appended meanwhile forms the next batch. */
    log_writer_roll_back(group->writer);
    group->written_bytes = 0;

    answer_all(group, &group->writing, &error);
    answer_all(group, &waiting, &error);
    buffer_free(&waiting);
}

static void finish_batch(struct group_commit *group, int errnum)
{
    if (!errnum)
        errnum = log_writer_commit(group->writer);
    if (errnum) {
        fail_batches(group, errnum);
    } else {
        size_t committed_bytes = group->written_bytes;
        record_success(group);
        group->written_bytes = 0;
        group->has_unsynced = true;
        /* Answer first, so that a worker gets its answers and its wake-up in one message. */
        answer_all(group, &group->writing, NULL);
        callback_call(group->log_changed);
        /* Eviction comes last, because it may have to read from the disk. */
        eviction_timer_evict(group->eviction, committed_bytes);
    }
    callback_call(group->batch_done);
    if (!group_commit_is_idle(group))
        event_active(group->flush, EV_TIMEOUT, 0);
}

static void write_batch(void *context)
{
    struct group_commit *group = context;
    if (group->written_bytes > 0 || group_commit_is_idle(group))
        return;
    struct buffer spare = group->writing;
    group->writing = group->waiting;
    group->waiting = spare;
    group->written_bytes = log_writer_batch_bytes(group->writer);

    int errnum = group->append_error ? group->append_error : group->sync_error;
    /* There is nothing new to write: these waiters were waiting for the previous batch. */
    if (!errnum && group->written_bytes == 0) {
        answer_all(group, &group->writing, NULL);
        callback_call(group->batch_done);
        return;
    }
    if (!errnum)
        errnum = log_writer_write(group->writer);
    if (errnum || !group->sync_always) {
        finish_batch(group, errnum);
        return;
    }
    group->batch_sync_started_ms = clock_monotonic_ms();
    buffer_clear(&group->batch_sync.bytes);
    log_writer_take_unsynced(group->writer, false, &group->batch_sync.bytes);
    file_job_submit(group->fsync_thread, &group->batch_sync);
}

static void on_flush(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct group_commit *group = context;
    if (!eviction_timer_holds_writes(group->eviction))
        disk_task_schedule(&group->write_task);
}

static void on_may_write(void *context)
{
    struct group_commit *group = context;
    if (!group_commit_is_idle(group))
        event_active(group->flush, EV_TIMEOUT, 0);
}

static void on_batch_synced(struct file_job *job)
{
    struct group_commit *group = container_of(job, struct group_commit, batch_sync);
    if (job->errnum) {
        group->sync_error = job->errnum;
        log_writer_sync_failed(group->writer, buffer_text(&job->bytes));
    }
    group->batch_sync_started_ms = 0;
    finish_batch(group, job->errnum);
}

static void on_periodic_synced(struct file_job *job)
{
    struct group_commit *group = container_of(job, struct group_commit, periodic_sync);
    group->is_syncing = false;
    if (job->errnum) {
        group->sync_error = job->errnum;
        log_writer_sync_failed(group->writer, buffer_text(&job->bytes));
        record_failure(group, job->errnum);
    }
}

static void on_probed(struct file_job *job)
{
    struct group_commit *group = container_of(job, struct group_commit, probe);
    group->is_probing = false;
    buffer_free(&job->bytes);
    if (!job->errnum)
        record_success(group);
}

static void do_periodic_work(void *context)
{
    struct group_commit *group = context;
    eviction_timer_tick(group->eviction);
    if (++group->ticks % TICKS_PER_SYNC != 0)
        return;
    if (group->has_unsynced && !group->is_syncing) {
        group->has_unsynced = false;
        group->is_syncing = true;
        group->periodic_sync_started_ms = clock_monotonic_ms();
        buffer_clear(&group->periodic_sync.bytes);
        log_writer_take_unsynced(group->writer, true, &group->periodic_sync.bytes);
        file_job_submit(group->fsync_thread, &group->periodic_sync);
    }
    if (group->error.code != ERROR_NONE && !group->is_probing) {
        group->is_probing = true;
        disk_probe_prepare(&group->probe, group->failed_write_bytes);
        file_job_submit(group->delete_thread, &group->probe);
    }
}

static void check_for_stall(struct group_commit *group)
{
    const struct {
        const char *operation;
        uint64_t waited_ms;
    } waits[] = {
        {"a write or a read of the log", disk_task_stalled_ms()},
        {"an fsync", job_thread_busy_ms(group->fsync_thread)},
        {"saving or removing a file", job_thread_busy_ms(group->delete_thread)},
    };
    for (size_t i = 0; i < COUNT_OF(waits); i++) {
        if (waits[i].waited_ms >= group->stuck_after_ms) {
            degradation_report(DEGRADED_DISK_STALLED, "%s has been waiting for %" PRIu64 " ms",
                               waits[i].operation, waits[i].waited_ms);
            return;
        }
    }
    degradation_clear(DEGRADED_DISK_STALLED);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct group_commit *group = context;
    check_for_stall(group);
    disk_task_schedule(&group->tick_task);
}

struct group_commit *group_commit_new(struct event_base *base, struct log_writer *writer,
                                      struct job_thread *delete_thread,
                                      struct state_file *state_file, struct callback log_changed,
                                      struct callback batch_done)
{
    struct group_commit *group = malloc(sizeof *group);
    if (!group)
        return NULL;
    int folder = log_writer_folder(writer);

    *group = (struct group_commit){
        .writer = writer,
        .log_changed = log_changed,
        .batch_done = batch_done,
        .delete_thread = delete_thread,
        .fsync_thread = job_thread_new(base),
        .eviction = eviction_timer_new(base, writer, delete_thread, state_file, log_changed,
                                       (struct callback){on_may_write, group}),
        .flush = evtimer_new(base, on_flush, group),
        .tick = event_new(base, -1, EV_PERSIST, on_tick, group),
        .write_task = {.callback = {write_batch, group}},
        .tick_task = {.callback = {do_periodic_work, group}},
        .appended = log_writer_shared(writer)->committed,
        .batch_sync = {.run = log_files_sync, .done = on_batch_synced, .folder = folder},
        .periodic_sync = {.run = log_files_sync, .done = on_periodic_synced, .folder = folder},
        .probe = {.done = on_probed, .folder = folder},
        /* An upgrade or a killed broker may have left unsynced data, so the first tick syncs. */
        .has_unsynced = true,
        .ticks = TICKS_PER_SYNC - 1,
    };
    if (!group->fsync_thread || !group->eviction || !group->flush || !group->tick ||
        !loop_set_timer(group->tick, TICK_MS)) {
        int errnum = errno;
        group_commit_free(group);
        errno = errnum;
        return NULL;
    }
    /* Probe at once, so that health reports a broken disk before the first publish. */
    int probe_errnum = disk_probe_now(folder);
    if (probe_errnum)
        record_failure(group, probe_errnum);
    return group;
}

void group_commit_configure(struct group_commit *group, const struct config *config)
{
    group->sync_always = config->history.sync_always;
    group->stuck_after_ms = config->liveness.stuck_after_ms;
    if (log_writer_eviction_due_us(group->writer) == 0 && eviction_timer_evict(group->eviction, 0))
        callback_call(group->log_changed);
}

void group_commit_flush(struct group_commit *group)
{
    do {
        write_batch(group);
        job_thread_wait(group->fsync_thread);
    } while (!group_commit_is_idle(group));
}

void group_commit_free(struct group_commit *group)
{
    if (!group)
        return;
    job_thread_free(group->fsync_thread);
    job_thread_wait(group->delete_thread);
    eviction_timer_free(group->eviction);
    if (group->flush)
        event_free(group->flush);
    if (group->tick)
        event_free(group->tick);
    buffer_free(&group->waiting);
    buffer_free(&group->writing);
    buffer_free(&group->batch_sync.bytes);
    buffer_free(&group->periodic_sync.bytes);
    free(group);
}

static void schedule_flush(struct group_commit *group)
{
    if (group->waiting.length == 0 && log_writer_batch_bytes(group->writer) == 0)
        event_active(group->flush, EV_TIMEOUT, 0);
}

void group_commit_append(struct group_commit *group, struct record *record, struct text name,
                         struct text data)
{
    schedule_flush(group);
    record->position = ++group->appended;
    if (!group->append_error)
        group->append_error = log_writer_append(group->writer, record, name, data);
}

void group_commit_append_end(struct group_commit *group, struct record *record, bool abandoned)
{
    /* Large enough for a topic in which every byte needs escaping, so this buffer never has to
     * grow. */
    char bytes[2 * TOPIC_MAX_BYTES + 128];
    struct buffer data = {.bytes = bytes, .capacity = sizeof bytes};
    buffer_append_text(&data, TEXT("{\"topic\":"));
    buffer_append_json(&data, record->topics);
    buffer_append_text(&data, abandoned ? TEXT(",\"reason\":\"abandoned\"}")
                                        : TEXT(",\"reason\":\"finished\"}"));
    record->kind = RECORD_END;
    group_commit_append(group, record, TEXT("broker.end"), buffer_text(&data));
}

void group_commit_answer(struct group_commit *group, uint64_t position, const struct error *refusal,
                         struct completion completion)
{
    struct waiter waiter = {completion, position, (struct error *)refusal};
    if (position <= log_writer_shared(group->writer)->committed) {
        answer(group, &waiter, NULL);
        return;
    }
    schedule_flush(group);
    if (refusal && (waiter.refusal = malloc(sizeof *refusal)))
        *waiter.refusal = *refusal;
    if (!refusal || waiter.refusal)
        buffer_append(&group->waiting, &waiter, sizeof waiter);
    if (group->waiting.failed || (refusal && !waiter.refusal)) {
        struct error error;
        error_set(&error, ERROR_OUTCOME_UNKNOWN, "out of memory");
        group->waiting.failed = false;
        free(waiter.refusal);
        completion_fail(completion, &error);
    }
} /* NOLINT(clang-analyzer-unix.Malloc): `waiting` owns the refusal now */

bool group_commit_is_congested(const struct group_commit *group)
{
    return log_writer_batch_bytes(group->writer) >= CONGESTED_BYTES ||
           group->waiting.length >= CONGESTED_WAITERS * sizeof(struct waiter);
}

bool group_commit_is_idle(const struct group_commit *group)
{
    return group->appended == log_writer_shared(group->writer)->committed &&
           group->waiting.length == 0;
}

const struct error *group_commit_error(const struct group_commit *group)
{
    return group->error.code == ERROR_NONE ? NULL : &group->error;
}

uint64_t group_commit_batch_sync_ms(const struct group_commit *group)
{
    if (group->batch_sync_started_ms)
        return clock_since(clock_monotonic_ms(), group->batch_sync_started_ms);
    return group_commit_is_idle(group) ? 0 : disk_task_stalled_ms();
}

uint64_t group_commit_periodic_sync_ms(const struct group_commit *group)
{
    return group->is_syncing ? clock_since(clock_monotonic_ms(), group->periodic_sync_started_ms)
                             : 0;
}
