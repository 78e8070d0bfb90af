/* Writes to "notes" run on the delete thread, which works in order. So a record that replaces an
 * evicted one is on disk before that thread deletes the evicted record's segment. */
#include "broker/log/state_file.h"

#include "base/os/logging.h"
#include "shm/log/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define SLACK_BYTES (256u << 10)

struct save_waiter {
    struct save_waiter *next;
    state_file_saved *saved;
    void *context;
};

/* A job that appends to the file, or writes one slice of its replacement. */
struct file_write {
    struct job job;
    struct state_file *file;
    struct buffer bytes;
    uint64_t offset; /* of a slice */
    bool is_last;    /* of a slice */
    int errnum;
    struct save_waiter *waiters;
};

int state_file_load(int folder, bool (*visit)(void *context, const struct record *record),
                    void *context)
{
    struct log_scan scan;
    struct record record;
    int errnum = log_scan_open(&scan, folder, LOG_STATE_FILE);
    while (!errnum && (errnum = log_scan_find(&scan, UINT64_MAX, &record)) == 0) {
        scan.offset += record.length;
        if (!visit(context, &record))
            errnum = ENOMEM;
    }
    if (scan.damaged_bytes > 0)
        logging_warning("history: dropped %" PRIu64 " torn or corrupt bytes of " LOG_STATE_FILE
                        "; a revocation or a finish_after may be lost",
                        scan.damaged_bytes);
    log_scan_close(&scan);
    return errnum == ENODATA || errnum == ENOENT ? 0 : errnum;
}

void state_file_add(struct state_file *file, const struct record *record)
{
    record_end(&file->pending, record_begin(&file->pending, record));
}

void state_file_request_compaction(struct state_file *file)
{
    file->must_compact = true;
}

/* On the thread. */

static int append_to_file(int folder, const char *name, struct text content)
{
    int fd = openat(folder, name, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    off_t end = lseek(fd, 0, SEEK_END);
    int errnum = end < 0 ? errno : log_file_write_at(fd, content, (uint64_t)end);
    if (!errnum && fdatasync(fd) < 0)
        errnum = errno;
    close(fd);
    return errnum;
}

static void run_append(struct job *job)
{
    struct file_write *append = container_of(job, struct file_write, job);
    const struct state_file *file = append->file;
    append->errnum = append->bytes.failed
                         ? ENOMEM
                         : append_to_file(file->folder, file->name, buffer_text(&append->bytes));
}

static int write_to_replacement(const struct file_write *slice, const char *temporary)
{
    int folder = slice->file->folder;
    int flags = O_WRONLY | O_CLOEXEC | (slice->offset == 0 ? O_CREAT | O_TRUNC : 0);
    int fd = openat(folder, temporary, flags, LOG_FILE_MODE);
    if (fd < 0)
        return errno;
    int errnum = log_file_write_at(fd, buffer_text(&slice->bytes), slice->offset);
    if (!errnum && slice->is_last &&
        (fdatasync(fd) < 0 || renameat(folder, temporary, folder, slice->file->name) < 0 ||
         fsync(folder) < 0))
        errnum = errno;
    close(fd);
    return errnum;
}

static void run_slice(struct job *job)
{
    struct file_write *slice = container_of(job, struct file_write, job);
    struct log_name temporary;
    (void)snprintf(temporary.text, sizeof temporary.text, "%s.new", slice->file->name);
    slice->errnum = slice->bytes.failed ? ENOMEM : write_to_replacement(slice, temporary.text);
    if (slice->errnum)
        (void)unlinkat(slice->file->folder, temporary.text, 0);
}

/* On the loop. */

static void finish_save(struct state_file *file, struct save_waiter *waiters, int errnum)
{
    if (errnum)
        file->must_compact = true;
    for (struct save_waiter *next; waiters; waiters = next) {
        next = waiters->next;
        waiters->saved(waiters->context, errnum);
        free(waiters);
    }
}

static void on_written(struct job *job)
{
    struct file_write *written = container_of(job, struct file_write, job);
    finish_save(written->file, written->waiters, written->errnum);
    buffer_free(&written->bytes);
    free(written);
}

static struct save_waiter *take_waiters(struct state_file *file)
{
    struct save_waiter *waiters = file->waiters;
    file->waiters = NULL;
    return waiters;
}

static void submit_slice(struct state_file *file, struct file_write *slice, uint64_t offset);

static void on_slice_written(struct job *job)
{
    struct file_write *slice = container_of(job, struct file_write, job);
    struct state_file *file = slice->file;
    if (slice->errnum) {
        file->is_compacting = false;
        slice->waiters = take_waiters(file);
        on_written(job);
        return;
    }
    uint64_t offset = slice->offset + slice->bytes.length;
    buffer_free(&slice->bytes);
    submit_slice(file, slice, offset);
}

static void submit_slice(struct state_file *file, struct file_write *slice, uint64_t offset)
{
    struct buffer unsaved = file->pending;
    file->pending = (struct buffer){0};
    if (offset == 0)
        buffer_append_text(&file->pending, log_file_header());
    bool is_last = file->write_slice(file->context, offset == 0);
    *slice = (struct file_write){
        .job = {.run = run_slice, .done = is_last ? on_written : on_slice_written},
        .file = file,
        .bytes = file->pending,
        .offset = offset,
        .is_last = is_last,
        .waiters = is_last ? take_waiters(file) : NULL,
    };
    file->pending = unsaved;
    file->is_compacting = !is_last;
    if (is_last) {
        /* The replacement holds these records too. */
        buffer_free(&file->pending);
        file->file_bytes = file->compacted_bytes = offset + slice->bytes.length;
    }
    job_thread_submit(file->thread, &slice->job);
}

/* Returns false if memory runs out. */
static bool start_compaction(struct state_file *file)
{
    struct file_write *slice = malloc(sizeof *slice);
    if (!slice)
        return false;
    file->must_compact = false;
    submit_slice(file, slice, 0);
    return true;
}

/* During a compaction this still writes to the old file, to keep the order that is described at the
 * top. Returns false if memory runs out. */
static bool submit_append(struct state_file *file)
{
    struct file_write *append = malloc(sizeof *append);
    if (!append)
        return false;
    *append = (struct file_write){
        .job = {.run = run_append, .done = on_written},
        .file = file,
        .bytes = file->pending,
        .waiters = file->is_compacting ? NULL : take_waiters(file),
    };
    file->file_bytes += file->pending.length;
    file->pending = (struct buffer){0};
    job_thread_submit(file->thread, &append->job);
    return true;
}

static bool is_compaction_due(const struct state_file *file)
{
    return !file->is_compacting &&
           (file->must_compact || file->compacted_bytes == 0 ||
            file->file_bytes + file->pending.length > 2 * file->compacted_bytes + SLACK_BYTES);
}

static bool has_unsaved(const struct state_file *file)
{
    return file->pending.length > 0 || file->pending.failed;
}

void state_file_save(struct state_file *file, state_file_saved *saved, void *context)
{
    if (!saved && !file->must_compact && !has_unsaved(file))
        return;
    if (saved) {
        struct save_waiter *waiter = malloc(sizeof *waiter);
        if (!waiter) {
            file->must_compact = true;
            saved(context, ENOMEM);
            return;
        }
        *waiter = (struct save_waiter){file->waiters, saved, context};
        file->waiters = waiter;
    }
    bool has_memory = !is_compaction_due(file) || start_compaction(file);
    if (has_memory && (has_unsaved(file) || (file->waiters && !file->is_compacting)))
        has_memory = submit_append(file);
    if (!has_memory)
        finish_save(file, take_waiters(file), ENOMEM);
}

void state_file_free(struct state_file *file)
{
    buffer_free(&file->pending);
}
