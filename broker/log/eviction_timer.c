/* When to trim, when to checkpoint, and when to remove files. */
#include "broker/log/eviction_timer.h"

#include "base/os/logging.h"
#include "base/os/loop.h"
#include "base/util/clock.h"
#include "shm/log/files.h"

#include <event2/event.h>
#include <stdlib.h>

#define RECORDS_A_TURN 4096
/* Records that expire this close together go together. */
#define LEAST_PAUSE_MS 10
/* A small checkpoint is saved before every removal, which keeps gaps exact across a crash. Larger
 * ones are spaced out to about 1 MB a second. */
#define SMALL_CHECKPOINT_BYTES (128u << 10)
#define CHECKPOINT_BYTES_A_MS 1024

struct retention {
    struct log_writer *writer;
    struct disk *janitor;
    struct retention_hooks hooks;
    struct event *timer;
    uint64_t timer_due_us; /* wall time; UINT64_MAX while it is not set */

    struct disk_job checkpoint;
    bool saving, is_large;
    uint64_t saved_version, next_checkpoint_ms;
};

static void collect_garbage(struct retention *retention);

/* Not synced: that would hold up the removals, and losing it only makes gaps uncertain. */
static int save_checkpoint(struct disk_job *job)
{
    return log_file_replace(job->folder, LOG_CHECKPOINT_FILE, buffer_text(&job->bytes), false);
}

static void on_checkpoint_saved(struct disk_job *job)
{
    struct retention *retention = container_of(job, struct retention, checkpoint);
    retention->saving = false;
    if (job->error_number)
        retention->saved_version = 0;
    buffer_free(&job->bytes);
    collect_garbage(retention);
}

static void consider_checkpoint(struct retention *retention)
{
    uint64_t version = log_writer_checkpoint_version(retention->writer);
    uint64_t now_ms = clock_monotonic_ms();
    if (retention->saving || version == retention->saved_version ||
        (retention->is_large && now_ms < retention->next_checkpoint_ms))
        return;
    struct disk_job *job = &retention->checkpoint;
    log_writer_checkpoint(retention->writer, &job->bytes);
    retention->saving = true;
    retention->saved_version = version;
    retention->is_large = job->bytes.length > SMALL_CHECKPOINT_BYTES;
    retention->next_checkpoint_ms = now_ms + job->bytes.length / CHECKPOINT_BYTES_A_MS;
    retention->hooks.releasing(retention->hooks.context);
    disk_submit(retention->janitor, job);
}

static int remove_files(struct disk_job *job)
{
    return log_files_remove(job->folder, buffer_text(&job->bytes));
}

static void on_files_removed(struct disk_job *job)
{
    if (job->error_number)
        logging_warning("history: cannot remove an evicted segment: %s",
                        strerror(job->error_number));
    buffer_free(&job->bytes);
    free(job);
}

static void collect_garbage(struct retention *retention)
{
    if (retention->saving && !retention->is_large)
        return; /* they go after the next one */
    struct buffer names = {0};
    log_writer_take_garbage(retention->writer, &names);
    /* Without memory the files stay until the next start. */
    struct disk_job *job = names.length > 0 ? malloc(sizeof *job) : NULL;
    if (!job) {
        buffer_free(&names);
        return;
    }
    *job = (struct disk_job){
        .run = remove_files,
        .done = on_files_removed,
        .folder = log_writer_folder(retention->writer),
        .bytes = names,
    };
    retention->hooks.releasing(retention->hooks.context);
    consider_checkpoint(retention);
    disk_submit(retention->janitor, job);
}

static void set_timer(struct retention *retention, uint64_t now_us)
{
    uint64_t due_us = log_writer_trim_due_us(retention->writer);
    if (due_us >= retention->timer_due_us)
        return;
    uint64_t delay_ms = due_us > now_us ? max_u64((due_us - now_us) / 1000 + 1, LEAST_PAUSE_MS) : 0;
    if (loop_set_timer(retention->timer, delay_ms))
        retention->timer_due_us = due_us;
}

bool retention_trim(struct retention *retention, size_t committed_bytes)
{
    /* The budget grows with the batch, so that no publisher can outrun eviction. */
    size_t budget = RECORDS_A_TURN + committed_bytes / RECORD_HEADER_BYTES;
    uint64_t now_us = clock_wall_us();
    bool changed = log_writer_trim(retention->writer, now_us, budget);
    if (changed)
        collect_garbage(retention);
    set_timer(retention, now_us);
    return changed;
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct retention *retention = context;
    retention->timer_due_us = UINT64_MAX;
    if (retention_trim(retention, 0))
        retention->hooks.trimmed(retention->hooks.context);
}

void retention_tick(struct retention *retention)
{
    /* The timer runs on the monotonic clock, and the wall clock may have jumped. */
    if (log_writer_trim_due_us(retention->writer) <= clock_wall_us())
        event_active(retention->timer, EV_TIMEOUT, 0);
    consider_checkpoint(retention);
}

struct retention *retention_new(struct event_base *base, struct log_writer *writer,
                                struct disk *janitor, const struct retention_hooks *hooks)
{
    struct retention *retention = malloc(sizeof *retention);
    if (!retention)
        return NULL;
    *retention = (struct retention){
        .writer = writer,
        .janitor = janitor,
        .hooks = *hooks,
        .timer = evtimer_new(base, on_timer, retention),
        .timer_due_us = UINT64_MAX,
        .checkpoint = {.run = save_checkpoint,
                       .done = on_checkpoint_saved,
                       .folder = log_writer_folder(writer)},
    };
    if (!retention->timer) {
        free(retention);
        return NULL;
    }
    event_active(retention->timer, EV_TIMEOUT, 0);
    return retention;
}

void retention_free(struct retention *retention)
{
    if (!retention)
        return;
    event_free(retention->timer);
    free(retention);
}
