/* Opens, locks and closes the history folder. Nothing in it changes before log_writer_recover. */
#include "broker/log/startup/segment_listing.h"

#include "base/os/folder.h"
#include "base/util/random.h"
#include "broker/log/snapshot.h"
#include "broker/log/startup/inspect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

static bool fail(const struct log_writer *writer, const char *action, struct error *error)
{
    return error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot %s %s: %s", action,
                     writer->config->history.dir, strerror(errno));
}

static bool lock_folder(struct log_writer *writer, struct error *error)
{
    const char *path = writer->config->history.dir;
    if (!folder_create(text_from(path), 0750, NULL))
        return fail(writer, "create", error);
    writer->folder = open(path, FOLDER_FLAGS);
    /* A flock belongs to an open file, and workers inherit `folder`. So take the lock through a
     * second descriptor, or a surviving worker would keep the folder locked. */
    if (writer->folder >= 0)
        writer->lock = openat(writer->folder, ".", FOLDER_FLAGS);
    if (writer->lock < 0)
        return fail(writer, "open", error);
    if (flock(writer->lock, LOCK_EX | LOCK_NB) < 0)
        return errno != EWOULDBLOCK
                   ? fail(writer, "lock", error)
                   : error_set(error, ERROR_UNAVAILABLE,
                               "history.dir: %s is in use by another broker; stop that one, or "
                               "choose another folder",
                               path);
    if (faccessat(writer->folder, ".", W_OK, AT_EACCESS) < 0)
        return fail(writer, "write to", error);
    return true;
}

static bool read_folder(struct log_writer *writer, struct error *error)
{
    static const char *const names[] = {LOG_HEAD_FILE, LOG_CHECKPOINT_FILE, LOG_STATE_FILE};
    if (faccessat(writer->folder, LOG_INCOMPLETE_FILE, F_OK, 0) == 0)
        return error_set(error, ERROR_UNAVAILABLE,
                         "history.dir: %s is a backup that was not finished; use another one",
                         writer->config->history.dir);
    struct log_header header;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!log_file_check_version(writer->folder, writer->config->history.dir, names[i], &header,
                                    error))
            return false;
    log_checkpoint_read(writer);
    log_head_read(writer);
    return segment_listing_load(writer, error);
}

/* Recovery compares boot ids to tell a crash of the broker from a power cut. If the kernel's id
 * cannot be read, use a random one, so that every crash is treated as a power cut. */
static bool read_boot_id(char out[BOOT_ID_BYTES])
{
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool known = fd >= 0 && read(fd, out, BOOT_ID_BYTES) == BOOT_ID_BYTES;
    if (fd >= 0)
        close(fd);
    return known || random_fill(out, BOOT_ID_BYTES);
}

static bool make_shared(struct log_writer *writer, struct error *error)
{
    struct log_shared *shared = writer->shared = log_shared_create(&writer->shared_fd);
    if (!shared || !event_id_random_epoch(&writer->epoch) || !read_boot_id(writer->boot_id) ||
        !(writer->marks = eviction_marks_new()))
        return fail(writer, "set up shared memory for", error);
    shared->origin = writer->epoch;
    shared->clustered = writer->config->redis.url != NULL;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        writer->lists[i].shared = &shared->segments.lists[i];
        writer->lists[i].segments = writer->list_segments[i];
    }
    writer->pool.table = &shared->segments;
    writer->reader = log_reader_open_blocking(writer->shared_fd, writer->folder, error);
    return writer->reader != NULL;
}

static bool open_folder_to_read(struct log_writer *writer, struct error *error)
{
    writer->folder = open(writer->config->history.dir, FOLDER_FLAGS);
    return writer->folder >= 0 ||
           error_set(error, ERROR_UNAVAILABLE, "cannot open %s: %m", writer->config->history.dir);
}

static struct log_writer *
create(const struct config *config,
       bool (*open_folder)(struct log_writer *writer, struct error *error), struct error *error)
{
    struct log_writer *writer = calloc(1, sizeof *writer);
    if (!writer) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    writer->config = config;
    writer->always_synced = config->history.sync_always;
    writer->shared_fd = writer->folder = writer->lock = writer->head_fd = -1;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        writer->lists[i].fd = writer->lists[i].scan.fd = -1;
    if (open_folder(writer, error) && make_shared(writer, error) && read_folder(writer, error))
        return writer;
    log_writer_close(writer);
    return NULL;
}

struct log_writer *log_writer_open(const struct config *config, struct error *error)
{
    return create(config, lock_folder, error);
}

struct log_writer *log_writer_open_read_only(const struct config *config, struct error *error)
{
    return create(config, open_folder_to_read, error);
}

static void save_checkpoint_and_delete_files(struct log_writer *writer, bool sync)
{
    struct buffer bytes = {0};
    log_writer_checkpoint(writer, &bytes);
    /* If the checkpoint cannot be saved, some gap reports become uncertain, but no event is
     * lost. */
    if (!bytes.failed)
        (void)log_file_replace(writer->folder, LOG_CHECKPOINT_FILE, buffer_text(&bytes), sync);

    buffer_clear(&bytes);
    log_writer_take_files_to_delete(writer, &bytes);
    (void)log_files_delete(writer->folder, buffer_text(&bytes));
    buffer_free(&bytes);
}

int log_writer_finish(struct log_writer *writer)
{
    save_checkpoint_and_delete_files(writer, true);
    struct buffer bytes = {0};
    log_writer_take_unsynced(writer, false, &bytes);
    int errnum = bytes.failed ? ENOMEM : log_truncate_uncommitted(writer);
    if (!errnum)
        errnum = log_files_sync(writer->folder, buffer_text(&bytes));
    buffer_free(&bytes);
    return errnum ? errnum : log_head_sync(writer, true);
}

bool log_writer_leave_open(struct log_writer *writer)
{
    if (!writer->head_marked_open || log_truncate_uncommitted(writer) != 0)
        return false;
    save_checkpoint_and_delete_files(writer, false);
    /* Eviction may have moved on since the last commit. */
    return log_head_write(writer, writer->shared->committed, NULL) == 0;
}

void log_writer_take_over(struct log_writer *writer)
{
    if (log_head_stays_open(writer))
        writer->head_marked_open = true;
}

void log_writer_close(struct log_writer *writer)
{
    if (!writer)
        return;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        segment_list_close_file(&writer->lists[i]);
        log_scan_close(&writer->lists[i].scan);
    }
    const int fds[] = {writer->shared_fd, writer->folder, writer->lock, writer->head_fd};
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
    log_reader_close(writer->reader);
    if (writer->shared)
        writer->shared->is_closed = true;
    log_shared_detach(writer->shared);
    buffer_free(&writer->batch);
    buffer_free(&writer->written);
    buffer_free(&writer->head);
    buffer_free(&writer->retired_files);
    buffer_free(&writer->files_to_delete);
    free(writer->marks);
    free(writer);
}

int log_writer_descriptor(const struct log_writer *writer)
{
    return writer->shared_fd;
}

int log_writer_folder(const struct log_writer *writer)
{
    return writer->folder;
}

const struct log_shared *log_writer_shared(const struct log_writer *writer)
{
    return writer->shared;
}

const struct eviction_marks *log_writer_marks(const struct log_writer *writer)
{
    return writer->marks;
}

void log_writer_note_complete(struct log_writer *writer, uint64_t at_ms)
{
    writer->shared->complete_ms = at_ms;
}

void log_writer_note_lack(struct log_writer *writer, bool lacks_kept_events)
{
    writer->shared->lacks_kept_events = lacks_kept_events;
}
