/* Opens every file of a backup before it copies any. An open file stays readable when eviction or
 * compaction removes it, so a slow target holds up neither. */
#include "broker/backup/copy.h"

#include "base/os/folder.h"
#include "broker/log/state_file.h"
#include "broker/topics/manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

/* A sync after each chunk keeps the copy's dirty pages from delaying the log's own syncs. */
#define CHUNK_BYTES (8u << 20)
/* A merge can remove a run between the reading of the manifest and the opening of the run. */
#define INDEX_ATTEMPTS 10
#define WHOLE_FILE UINT64_MAX
#define FOLDER_FLAGS (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

struct open_file {
    struct log_name name;
    int fd;
    uint64_t length;
};

static bool fail_to_read(struct backup_copy *copy, const char *name, int errnum)
{
    return error_set(&copy->error, ERROR_UNAVAILABLE, "cannot read %s in history.dir: %s", name,
                     strerror(errnum));
}

static bool fail_to_write(struct backup_copy *copy, int errnum)
{
    bool is_full = errnum == ENOSPC || errnum == EDQUOT;
    bool is_denied = errnum == EACCES || errnum == EROFS;
    return error_set(&copy->error, is_full ? ERROR_STORAGE_FULL : ERROR_UNAVAILABLE,
                     "cannot write the backup to %s: %s%s", copy->target_path, strerror(errnum),
                     is_denied ? "; choose a folder that the broker's process may write to" : "");
}

/* Returns 0 or an errno value. */
static int open_file(struct backup_copy *copy, struct log_name name, uint64_t length)
{
    if (!buffer_reserve(&copy->open_files, sizeof(struct open_file)))
        return ENOMEM;
    struct open_file file = {name, openat(copy->source, name.text, O_RDONLY | O_CLOEXEC), length};
    if (file.fd < 0)
        return errno;
    struct stat status;
    int errnum = fstat(file.fd, &status) == 0 ? 0 : errno;
    if (!errnum && length == WHOLE_FILE)
        file.length = (uint64_t)status.st_size;
    buffer_append(&copy->open_files, &file, sizeof file);
    return errnum;
}

void backup_copy_close_files(struct backup_copy *copy)
{
    const struct open_file *files = (const void *)copy->open_files.bytes;
    for (size_t i = 0; i < copy->open_files.length / sizeof *files; i++)
        close(files[i].fd);
    buffer_clear(&copy->open_files);
}

bool backup_copy_open_index(struct backup_copy *copy)
{
    int errnum = 0;
    for (int attempt = 0; attempt < INDEX_ATTEMPTS; attempt++) {
        struct manifest manifest;
        struct text state;
        errnum = manifest_load(copy->source, &copy->manifest, &manifest, &state);
        for (size_t i = 0; !errnum && i < manifest.run_count; i++)
            errnum = open_file(copy, run_file_name(manifest.runs[i].number), WHOLE_FILE);
        if (!errnum)
            return true;
        buffer_clear(&copy->manifest);
        backup_copy_close_files(copy);
    }
    /* If there is no usable index, the restored broker builds one from the segments. */
    return errnum == ENOENT || errnum == EBADMSG || fail_to_read(copy, "the topic index", errnum);
}

/* Returns 0 or an errno value. A segment begun after the last point has no offsets file yet. */
static int open_segment(struct backup_copy *copy, struct segment_file file, uint64_t length)
{
    int errnum = open_file(copy, segment_file_name(file, LOG_SEGMENT_SUFFIX), length);
    if (!errnum)
        (void)open_file(copy, segment_file_name(file, LOG_OFFSETS_SUFFIX), WHOLE_FILE);
    return errnum;
}

/* Segments that were evicted after the index was saved are no longer in the snapshot, but a start
 * reads them to bring the index up to date. The log keeps them until the next save. */
static int open_if_retired(void *context, const char *name)
{
    struct backup_copy *copy = context;
    struct segment_file file;
    if (!segment_file_parse(name, LOG_SEGMENT_SUFFIX, &file) ||
        file.first > copy->snapshot.committed || log_snapshot_find(&copy->snapshot, file))
        return 0;
    int errnum = open_segment(copy, file, WHOLE_FILE);
    return errnum == ENOENT ? 0 : errnum;
}

static bool open_retired_segments(struct backup_copy *copy)
{
    int errnum = log_files_list(copy->source, open_if_retired, copy);
    return !errnum || fail_to_read(copy, "the evicted segments", errnum);
}

static bool copy_note(void *context, const struct record *record)
{
    struct buffer *notes = context;
    record_end(notes, record_begin(notes, record));
    return !notes->failed;
}

bool backup_copy_open_segments(struct backup_copy *copy)
{
    const struct snapshot_segment *segments = (const void *)copy->snapshot.segments.bytes;
    for (size_t i = 0; i < copy->snapshot.segments.length / sizeof *segments; i++) {
        int errnum = open_segment(copy, segments[i].file, segments[i].length);
        if (errnum)
            return fail_to_read(copy, segment_file_name(segments[i].file, LOG_SEGMENT_SUFFIX).text,
                                errnum);
    }
    if (!open_retired_segments(copy))
        return false;
    int errnum = open_file(copy, (struct log_name){LOG_LACKS_KEPT_FILE}, WHOLE_FILE);
    if (errnum && errnum != ENOENT)
        return fail_to_read(copy, LOG_LACKS_KEPT_FILE, errnum);
    /* Copy the notes record by record, because one may be half written. */
    buffer_append_text(&copy->notes, log_file_header());
    errnum = state_file_load(copy->source, copy_note, &copy->notes);
    if (copy->notes.failed)
        errnum = ENOMEM;
    return !errnum || fail_to_read(copy, LOG_STATE_FILE, errnum);
}

/* The folder that is being written, and the files that were created in it. */
struct target {
    struct backup_copy *copy;
    int folder;
    struct buffer created; /* struct log_name */
};

/* A file system's root holds lost+found, and is a natural place for a backup. */
static int refuse_any_file(void *context, const char *name)
{
    (void)context;
    bool is_allowed =
        strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "lost+found") == 0;
    return is_allowed ? 0 : ENOTEMPTY;
}

static bool check_is_empty(struct target *target)
{
    int errnum = log_files_list(target->folder, refuse_any_file, NULL);
    if (errnum && errnum != ENOTEMPTY)
        return fail_to_write(target->copy, errnum);
    return !errnum || error_set(&target->copy->error, ERROR_BAD_REQUEST,
                                "%s is not empty; name a new folder for each backup",
                                target->copy->target_path);
}

static bool open_target(struct target *target)
{
    const char *path = target->copy->target_path;
    if (folder_create(text_from(path), 0750, NULL))
        target->folder = open(path, FOLDER_FLAGS);
    return target->folder >= 0 ? check_is_empty(target) : fail_to_write(target->copy, errno);
}

/* Returns -1, with errno set, on failure. */
static int create_file(struct target *target, struct log_name name)
{
    errno = ENOMEM;
    if (!buffer_reserve(&target->created, sizeof name))
        return -1;
    int fd =
        openat(target->folder, name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, LOG_FILE_MODE);
    if (fd >= 0)
        log_names_append(&target->created, name);
    return fd;
}

static bool write_content(struct target *target, struct log_name name, struct text content)
{
    int fd = create_file(target, name);
    int errnum = fd < 0 ? errno : log_file_write_at(fd, content, 0);
    if (!errnum && fdatasync(fd) != 0)
        errnum = errno;
    if (fd >= 0)
        close(fd);
    target->copy->bytes += content.length;
    return !errnum || fail_to_write(target->copy, errnum);
}

static bool copy_chunks(struct backup_copy *copy, const struct open_file *file, int to)
{
    for (uint64_t left = file->length; left > 0;) {
        if (copy->is_cancelled)
            return fail_to_write(copy, ECANCELED);
        ssize_t copied = sendfile(to, file->fd, NULL, min_u64(left, CHUNK_BYTES));
        if (copied == 0)
            return fail_to_read(copy, file->name.text, ENODATA);
        if (copied < 0 || fdatasync(to) != 0)
            return fail_to_write(copy, errno);
        left -= (uint64_t)copied;
        copy->bytes += (uint64_t)copied;
    }
    return true;
}

static bool copy_open_files(struct target *target)
{
    const struct open_file *files = (const void *)target->copy->open_files.bytes;
    for (size_t i = 0; i < target->copy->open_files.length / sizeof *files; i++) {
        int to = create_file(target, files[i].name);
        if (to < 0)
            return fail_to_write(target->copy, errno);
        bool is_copied = copy_chunks(target->copy, &files[i], to);
        close(to);
        if (!is_copied)
            return false;
    }
    return true;
}

static bool sync_folder(struct target *target)
{
    return fsync(target->folder) == 0 || fail_to_write(target->copy, errno);
}

static bool write_files(struct target *target)
{
    const struct backup_copy *copy = target->copy;
    return copy_open_files(target) &&
           (copy->manifest.length == 0 || write_content(target, (struct log_name){MANIFEST_FILE},
                                                        buffer_text(&copy->manifest))) &&
           write_content(target, (struct log_name){LOG_STATE_FILE}, buffer_text(&copy->notes)) &&
           write_content(target, (struct log_name){LOG_CHECKPOINT_FILE},
                         buffer_text(&copy->snapshot.checkpoint)) &&
           write_content(target, (struct log_name){LOG_HEAD_FILE},
                         buffer_text(&copy->snapshot.head));
}

/* The marker comes first and goes last, so that a crash cannot leave a part that looks whole. */
static bool write_under_marker(struct target *target)
{
    if (!write_content(target, (struct log_name){LOG_INCOMPLETE_FILE}, TEXT("")) ||
        !sync_folder(target) || !write_files(target) || !sync_folder(target))
        return false;
    if (unlinkat(target->folder, LOG_INCOMPLETE_FILE, 0) != 0)
        return fail_to_write(target->copy, errno);
    return sync_folder(target);
}

bool backup_copy_write(struct backup_copy *copy)
{
    struct target target = {.copy = copy, .folder = -1};
    bool is_written = open_target(&target) && write_under_marker(&target);
    const struct log_name *created = (const void *)target.created.bytes;
    for (size_t i = target.created.length / sizeof *created; !is_written && i-- > 0;)
        if (unlinkat(target.folder, created[i].text, 0) != 0)
            break; /* which leaves the marker */
    if (target.folder >= 0)
        close(target.folder);
    buffer_free(&target.created);
    return is_written;
}

void backup_copy_free(struct backup_copy *copy)
{
    backup_copy_close_files(copy);
    if (copy->source >= 0)
        close(copy->source);
    log_snapshot_free(&copy->snapshot);
    buffer_free(&copy->manifest);
    buffer_free(&copy->notes);
    buffer_free(&copy->open_files);
}
