/* Writes to "notes" run on the delete thread, which works in order. So a record that replaces an
 * evicted one is on disk before that thread deletes the evicted record's segment. */
#include "broker/log/state_file.h"

#include "base/os/logging.h"
#include "shm/log/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define SLACK_BYTES (256u << 10)

struct pending_save {
    struct job job;
    struct buffer bytes;
    bool replaces;
    int errnum;
    struct state_file *file;
    state_file_saved *saved;
    void *context;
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
    file->failed = true;
}

static int replace_file(int folder, const char *name, struct text content)
{
    int errnum = log_file_replace(folder, name, content, true);
    return !errnum && fsync(folder) < 0 ? errno : errnum;
}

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

static void write_file(struct job *job)
{
    struct pending_save *save = container_of(job, struct pending_save, job);
    const struct state_file *file = save->file;
    if (save->bytes.failed)
        save->errnum = ENOMEM;
    else if (save->replaces)
        save->errnum = replace_file(file->folder, file->name, buffer_text(&save->bytes));
    else
        save->errnum = append_to_file(file->folder, file->name, buffer_text(&save->bytes));
}

static void on_saved(struct job *job)
{
    struct pending_save *save = container_of(job, struct pending_save, job);
    if (save->errnum)
        save->file->failed = true;
    if (save->saved)
        save->saved(save->context, save->errnum);
    buffer_free(&save->bytes);
    free(save);
}

void state_file_save(struct state_file *file, state_file_saved *saved, void *context)
{
    if (!saved && !file->failed && file->pending.length == 0)
        return;
    struct pending_save *save = calloc(1, sizeof *save);
    if (!save) {
        file->failed = true;
        if (saved)
            saved(context, ENOMEM);
        return;
    }
    file->file_bytes += file->pending.length;
    bool replace = file->failed || file->compacted_bytes == 0 ||
                   file->file_bytes > 2 * file->compacted_bytes + SLACK_BYTES;
    if (replace) {
        buffer_clear(&file->pending);
        buffer_append_text(&file->pending, log_file_header());
        callback_call(file->write_all);
        file->file_bytes = file->compacted_bytes = file->pending.length;
        file->failed = false;
    }
    *save = (struct pending_save){
        .job = {.run = write_file, .done = on_saved},
        .bytes = file->pending,
        .replaces = replace,
        .file = file,
        .saved = saved,
        .context = context,
    };
    file->pending = (struct buffer){0};
    job_thread_submit(file->thread, &save->job);
}

void state_file_free(struct state_file *file)
{
    buffer_free(&file->pending);
}
