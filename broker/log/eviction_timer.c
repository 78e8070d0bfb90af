/* Eviction itself only moves positions in memory (see eviction.c). Before a fully evicted segment
 * is deleted, this file queues the state file and a checkpoint on the same thread, so that what
 * must outlive the segment reaches the disk first. */
#include "broker/log/eviction_timer.h"

#include "base/os/disk_task.h"
#include "base/os/logging.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "broker/log/compaction/compactor.h"
#include "shm/log/files.h"

#include <event2/event.h>
#include <stdlib.h>

#define RECORDS_PER_TURN 4096
/* Records that expire within this time of each other are evicted together. */
#define MIN_PAUSE_MS 10
/* A small checkpoint is saved before every deletion, which keeps gap reports exact after a crash.
 * Larger ones are spaced out, to write about 1 MB a second. */
#define SMALL_CHECKPOINT_BYTES (128u << 10)
#define CHECKPOINT_BYTES_PER_MS 1024
#define BYTES_PER_COMPACTOR_POLL (256u << 10)

struct eviction_timer {
    struct log_writer *writer;
    struct job_thread *delete_thread;
    struct state_file *state_file;
    struct callback log_changed, may_write;
    struct compactor *compactor;
    size_t unpolled_bytes; /* committed since the compactor last looked at the log */
    struct disk_task task;
    struct event *timer;
    uint64_t timer_due_us; /* wall time; UINT64_MAX while it is not set */

    struct file_job checkpoint;
    bool saving, is_large;
    uint64_t saved_version, next_checkpoint_ms;
};

static void delete_evicted_files(struct eviction_timer *eviction);

/* The checkpoint is not synced. That would delay the deletions, and losing it only makes gap
 * reports uncertain. */
static int save_checkpoint(int folder, struct text content)
{
    return log_file_replace(folder, LOG_CHECKPOINT_FILE, content, false);
}

static void on_checkpoint_saved(struct file_job *job)
{
    struct eviction_timer *eviction = container_of(job, struct eviction_timer, checkpoint);
    eviction->saving = false;
    if (job->errnum)
        eviction->saved_version = 0;
    buffer_free(&job->bytes);
    delete_evicted_files(eviction);
}

static void consider_checkpoint(struct eviction_timer *eviction)
{
    uint64_t version = log_writer_checkpoint_version(eviction->writer);
    uint64_t now_ms = clock_monotonic_ms();
    if (eviction->saving || version == eviction->saved_version ||
        (eviction->is_large && now_ms < eviction->next_checkpoint_ms))
        return;
    struct file_job *job = &eviction->checkpoint;
    log_writer_checkpoint(eviction->writer, &job->bytes);
    eviction->saving = true;
    eviction->saved_version = version;
    eviction->is_large = job->bytes.length > SMALL_CHECKPOINT_BYTES;
    eviction->next_checkpoint_ms = now_ms + job->bytes.length / CHECKPOINT_BYTES_PER_MS;
    state_file_save(eviction->state_file, NULL, NULL);
    file_job_submit(eviction->delete_thread, job);
}

static void on_files_deleted(struct file_job *job)
{
    if (job->errnum)
        logging_warning("history: cannot remove an evicted segment: %s", strerror(job->errnum));
    buffer_free(&job->bytes);
    free(job);
}

static void delete_evicted_files(struct eviction_timer *eviction)
{
    if (eviction->saving && !eviction->is_large)
        /* A small checkpoint is being saved. on_checkpoint_saved calls this again, and the files
         * are then deleted after a newer checkpoint. */
        return;
    struct buffer names = {0};
    log_writer_take_files_to_delete(eviction->writer, &names);
    /* If memory runs out, the files stay on disk until the next start. */
    struct file_job *job = names.length > 0 ? malloc(sizeof *job) : NULL;
    if (!job) {
        buffer_free(&names);
        return;
    }
    *job = (struct file_job){
        .run = log_files_delete,
        .done = on_files_deleted,
        .folder = log_writer_folder(eviction->writer),
        .bytes = names,
    };
    state_file_save(eviction->state_file, NULL, NULL);
    consider_checkpoint(eviction);
    file_job_submit(eviction->delete_thread, job);
}

static void set_timer(struct eviction_timer *eviction, uint64_t now_us)
{
    uint64_t due_us = log_writer_eviction_due_us(eviction->writer);
    if (due_us >= eviction->timer_due_us)
        return;
    uint64_t delay_ms = due_us > now_us ? max_u64((due_us - now_us) / 1000 + 1, MIN_PAUSE_MS) : 0;
    if (loop_set_timer(eviction->timer, delay_ms))
        eviction->timer_due_us = due_us;
}

bool eviction_timer_evict(struct eviction_timer *eviction, size_t committed_bytes)
{
    /* Evict more after a larger batch, so that publishers can never add faster than eviction
     * removes. */
    size_t budget = RECORDS_PER_TURN + committed_bytes / RECORD_HEADER_BYTES;
    uint64_t now_us = clock_wall_us();
    bool changed = log_writer_evict(eviction->writer, now_us, budget);
    if (changed)
        delete_evicted_files(eviction);
    set_timer(eviction, now_us);
    eviction->unpolled_bytes += committed_bytes;
    if (eviction->unpolled_bytes >= BYTES_PER_COMPACTOR_POLL) {
        eviction->unpolled_bytes = 0;
        compactor_poll(eviction->compactor);
    }
    return changed;
}

static void evict_when_due(void *context)
{
    struct eviction_timer *eviction = context;
    eviction->timer_due_us = UINT64_MAX;
    if (eviction_timer_evict(eviction, 0))
        callback_call(eviction->log_changed);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct eviction_timer *eviction = context;
    disk_task_schedule(&eviction->task);
}

static void on_files_changed(void *context)
{
    struct eviction_timer *eviction = context;
    delete_evicted_files(eviction);
    callback_call(eviction->may_write);
}

bool eviction_timer_holds_writes(const struct eviction_timer *eviction)
{
    return compactor_is_behind(eviction->compactor);
}

void eviction_timer_tick(struct eviction_timer *eviction)
{
    compactor_poll(eviction->compactor);
    callback_call(eviction->may_write);
    /* Expiry is in wall time, but the timer uses the monotonic clock. Check in case the wall clock
     * has jumped. */
    uint64_t now_us = clock_wall_us();
    if (log_writer_eviction_due_us(eviction->writer) <= now_us ||
        log_writer_is_ahead_of(eviction->writer, now_us))
        event_active(eviction->timer, EV_TIMEOUT, 0);
    consider_checkpoint(eviction);
}

struct eviction_timer *eviction_timer_new(struct event_base *base, struct log_writer *writer,
                                          struct job_thread *delete_thread,
                                          struct state_file *state_file,
                                          struct callback log_changed, struct callback may_write)
{
    struct eviction_timer *eviction = malloc(sizeof *eviction);
    if (!eviction)
        return NULL;
    *eviction = (struct eviction_timer){
        .writer = writer,
        .delete_thread = delete_thread,
        .state_file = state_file,
        .log_changed = log_changed,
        .may_write = may_write,
        .compactor = compactor_new(base, writer, (struct callback){on_files_changed, eviction}),
        .task.callback = {evict_when_due, eviction},
        .timer = evtimer_new(base, on_timer, eviction),
        .timer_due_us = UINT64_MAX,
        .checkpoint = {.run = save_checkpoint,
                       .done = on_checkpoint_saved,
                       .folder = log_writer_folder(writer)},
    };
    if (!eviction->timer || !eviction->compactor) {
        eviction_timer_free(eviction);
        return NULL;
    }
    event_active(eviction->timer, EV_TIMEOUT, 0);
    return eviction;
}

void eviction_timer_free(struct eviction_timer *eviction)
{
    if (!eviction)
        return;
    compactor_free(eviction->compactor);
    disk_task_cancel(&eviction->task);
    if (eviction->timer)
        event_free(eviction->timer);
    free(eviction);
}
