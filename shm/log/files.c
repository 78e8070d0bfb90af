/* Names, headers and blocking I/O for the history folder. */
#include "shm/log/files.h"

#include "base/util/binary_codec.h"
#include "base/util/crc32c.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAGIC_BYTES 8
#define WINDOW_BYTES ((size_t)64 << 10)
#define READ_FLAGS (O_RDONLY | O_CLOEXEC)

static const char header[LOG_FILE_HEADER_BYTES] = {
    's', 's', 'e', '-', 'l', 'o', 'g', '\n', LOG_FORMAT_VERSION,
};

struct log_name log_segment_name(unsigned list_index, uint64_t first)
{
    struct log_name name = {{0}};
    (void)snprintf(name.text, sizeof name.text, "%02u-%020" PRIu64 ".log", list_index % 100, first);
    return name;
}

bool log_segment_parse_name(const char *name, unsigned *list_index, uint64_t *first)
{
    uint64_t number;
    if (strlen(name) != 27 || !text_to_u64((struct text){name, 2}, &number) ||
        !text_to_u64((struct text){name + 3, 20}, first))
        return false;
    *list_index = (unsigned)number;
    return strcmp(name, log_segment_name(*list_index, *first).text) == 0;
}

struct text log_file_header(void)
{
    return (struct text){header, sizeof header};
}

bool log_file_check_version(int folder, const char *path, const char *name, struct error *error)
{
    int fd = openat(folder, name, READ_FLAGS);
    if (fd < 0)
        return errno == ENOENT || error_set(error, ERROR_UNAVAILABLE, "cannot open %s/%s: %s", path,
                                            name, strerror(errno));
    char found[LOG_FILE_HEADER_BYTES];
    ssize_t length = read(fd, found, sizeof found);
    close(fd);
    if (length < MAGIC_BYTES + 4 || memcmp(found, header, MAGIC_BYTES) != 0)
        return true;
    struct binary_reader reader = {.rest = {found + MAGIC_BYTES, 4}};
    uint32_t version = binary_get_u32(&reader);
    if (version == LOG_FORMAT_VERSION || version == 0)
        return true;
    return error_set(error, ERROR_UNAVAILABLE,
                     "%s/%s has format version %" PRIu32 ", and this release knows only version "
                     "%d; run the release that wrote it, or choose another history.dir",
                     path, name, version, LOG_FORMAT_VERSION);
}

void log_file_append_crc(struct buffer *content)
{
    binary_put_u32(content, crc32c(content->bytes, content->length));
}

bool log_file_check_crc(struct text content, struct text *body)
{
    if (content.length < sizeof header + 4)
        return false;
    size_t covered = content.length - 4;
    struct binary_reader reader = {.rest = {content.bytes + covered, 4}};
    *body = (struct text){content.bytes + sizeof header, covered - sizeof header};
    return binary_get_u32(&reader) == crc32c(content.bytes, covered);
}

int log_file_read(int folder, const char *name, struct buffer *out)
{
    int fd = openat(folder, name, READ_FLAGS);
    if (fd < 0)
        return errno;
    int errnum = 0;
    for (;;) {
        char *room = buffer_reserve(out, WINDOW_BYTES);
        ssize_t length = room ? read(fd, room, WINDOW_BYTES) : -1;
        if (length < 0)
            errnum = room ? errno : ENOMEM;
        if (length <= 0)
            break;
        out->length += (size_t)length;
    }
    close(fd);
    return errnum;
}

int log_file_write_at(int fd, struct text bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes.length;) {
        ssize_t length =
            pwrite(fd, bytes.bytes + done, bytes.length - done, (off_t)(offset + done));
        if (length <= 0)
            return length < 0 ? errno : EIO;
        done += (size_t)length;
    }
    return 0;
}

int log_file_replace(int folder, const char *name, struct text content, bool sync)
{
    struct log_name temporary;
    (void)snprintf(temporary.text, sizeof temporary.text, "%s.new", name);
    int fd =
        openat(folder, temporary.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, LOG_FILE_MODE);
    if (fd < 0)
        return errno;
    int errnum = log_file_write_at(fd, content, 0);
    if (!errnum &&
        ((sync && fdatasync(fd) < 0) || renameat(folder, temporary.text, folder, name) < 0))
        errnum = errno;
    close(fd);
    if (errnum)
        unlinkat(folder, temporary.text, 0);
    return errnum;
}

int log_files_sync(int folder, struct text names)
{
    int errnum = 0;
    for (size_t at = 0; at < names.length; at += sizeof(struct log_name)) {
        int fd = openat(folder, names.bytes + at, READ_FLAGS);
        if (fd < 0 ? errno != ENOENT : fdatasync(fd) < 0)
            errnum = errno;
        if (fd >= 0)
            close(fd);
    }
    return errnum;
}

int log_files_delete(int folder, struct text names)
{
    int errnum = 0;
    for (size_t at = 0; at < names.length; at += sizeof(struct log_name))
        if (unlinkat(folder, names.bytes + at, 0) < 0 && errno != ENOENT)
            errnum = errno;
    return errnum;
}

int log_scan_open(struct log_scan *scan, int folder, const char *name)
{
    *scan = (struct log_scan){
        .fd = openat(folder, name, READ_FLAGS),
        .offset = LOG_FILE_HEADER_BYTES,
    };
    return scan->fd < 0 ? errno : 0;
}

void log_scan_close(struct log_scan *scan)
{
    if (scan->fd >= 0)
        close(scan->fd);
    scan->fd = -1;
    buffer_free(&scan->window);
}

/* Reads at least `least` bytes at the scan's offset into the window. If the file ends early, it
 * lowers *limit. */
static int refill(struct log_scan *scan, size_t least, uint64_t *limit)
{
    size_t wanted = max_u64(least, WINDOW_BYTES);
    if (wanted > *limit - scan->offset)
        wanted = (size_t)(*limit - scan->offset);
    buffer_clear(&scan->window);
    scan->window_offset = scan->offset;
    char *room = buffer_reserve(&scan->window, wanted);
    if (!room)
        return ENOMEM;
    ssize_t length = pread(scan->fd, room, wanted, (off_t)scan->offset);
    if (length < 0)
        return errno;
    scan->window.length = (size_t)length;
    if ((size_t)length < wanted)
        *limit = scan->offset + (size_t)length;
    return 0;
}

int log_scan_find(struct log_scan *scan, uint64_t limit, struct record *out)
{
    while (scan->offset < limit) {
        uint64_t window_end = scan->window_offset + scan->window.length;
        struct text bytes = TEXT("");
        if (scan->offset < window_end)
            bytes = (struct text){scan->window.bytes + (scan->offset - scan->window_offset),
                                  (size_t)(window_end - scan->offset)};
        size_t skipped;
        enum record_search result =
            record_find(bytes, limit - scan->offset - bytes.length, &skipped, out);
        scan->offset += skipped;
        scan->damaged_bytes += skipped;
        if (result == RECORD_FOUND)
            return 0;
        int errnum = result == RECORD_SHORT ? refill(scan, out->length, &limit) : 0;
        if (errnum)
            return errnum;
    }
    return ENODATA;
}

bool log_scan_shrink(struct log_scan *scan)
{
    if (scan->window.capacity <= 4 * WINDOW_BYTES)
        return false;
    buffer_free(&scan->window);
    return true;
}
