/* The notes file. All writes go through the janitor, so they land before it removes the segments
 * that the notes stand in for. */
#include "broker/log/state_file.h"

#include "base/os/logging.h"
#include "shm/log/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#define SLACK_BYTES (256u << 10)

struct saving {
    struct disk_job job;
    struct notes *notes;
    notes_saved *saved;
    void *context;
};

int notes_load(int folder, bool (*visit)(void *context, const struct record *note), void *context)
{
    struct log_scan scan;
    struct record note;
    int error_number = log_scan_open(&scan, folder, LOG_STATE_FILE);
    while (!error_number && (error_number = log_scan_find(&scan, UINT64_MAX, &note)) == 0) {
        scan.offset += note.length;
        if (!visit(context, &note))
            error_number = ENOMEM;
    }
    if (scan.damaged_bytes > 0)
        logging_warning("history: dropped %" PRIu64 " torn or corrupt bytes of " LOG_STATE_FILE
                        "; a revocation or a finish_after may be lost",
                        scan.damaged_bytes);
    log_scan_close(&scan);
    return error_number == ENODATA || error_number == ENOENT ? 0 : error_number;
}

void notes_add(struct notes *notes, const struct record *note)
{
    record_end(&notes->pending, record_begin(&notes->pending, note));
}

static int replace_file(struct disk_job *job)
{
    int error_number =
        log_file_replace(job->folder, LOG_STATE_FILE, buffer_text(&job->bytes), true);
    return !error_number && fsync(job->folder) < 0 ? errno : error_number;
}

static int append_to_file(struct disk_job *job)
{
    int fd = openat(job->folder, LOG_STATE_FILE, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    off_t end = lseek(fd, 0, SEEK_END);
    int error_number =
        end < 0 ? errno : log_file_write_at(fd, buffer_text(&job->bytes), (uint64_t)end);
    if (!error_number && fdatasync(fd) < 0)
        error_number = errno;
    close(fd);
    return error_number;
}

static void on_saved(struct disk_job *job)
{
    struct saving *saving = container_of(job, struct saving, job);
    if (job->error_number)
        saving->notes->failed = true;
    if (saving->saved)
        saving->saved(saving->context, job->error_number);
    buffer_free(&job->bytes);
    free(saving);
}

void notes_save(struct notes *notes, notes_saved *saved, void *context)
{
    if (!saved && !notes->failed && notes->pending.length == 0)
        return;
    struct saving *saving = calloc(1, sizeof *saving);
    if (!saving) {
        notes->failed = true;
        if (saved)
            saved(context, ENOMEM);
        return;
    }
    notes->file_bytes += notes->pending.length;
    bool replace = notes->failed || notes->restated_bytes == 0 ||
                   notes->file_bytes > 2 * notes->restated_bytes + SLACK_BYTES;
    if (replace) {
        buffer_clear(&notes->pending);
        buffer_append_text(&notes->pending, log_file_header());
        notes->restate(notes->context);
        notes->file_bytes = notes->restated_bytes = notes->pending.length;
        notes->failed = false;
    }
    *saving = (struct saving){
        .job = {.run = replace ? replace_file : append_to_file,
                .done = on_saved,
                .folder = notes->folder,
                .bytes = notes->pending},
        .notes = notes,
        .saved = saved,
        .context = context,
    };
    notes->pending = (struct buffer){0};
    disk_submit(notes->janitor, &saving->job);
}

void notes_free(struct notes *notes)
{
    buffer_free(&notes->pending);
}
