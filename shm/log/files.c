/* Names, headers and blocking I/O for the history folder. */
#include "shm/log/files.h"

#include "base/util/binary_codec.h"
#include "base/util/crc32c.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAGIC_BYTES 8
#define READ_BYTES ((size_t)64 << 10)
#define PAGE_BYTES 4096
#define READ_FLAGS (O_RDONLY | O_CLOEXEC)

static const char header[LOG_FILE_HEADER_BYTES] = {
    's', 's', 'e', '-', 'l', 'o', 'g', '\n', LOG_FORMAT_VERSION,
};

struct text log_file_header(void)
{
    return (struct text){header, sizeof header};
}

void log_file_append_header(struct buffer *out, uint32_t secret)
{
    buffer_append(out, header, MAGIC_BYTES + 4);
    binary_put_u32(out, secret);
}

struct log_header log_file_parse_header(struct text content)
{
    struct log_header found = {0};
    if (text_starts_with(content, (struct text){header, MAGIC_BYTES})) {
        struct binary_reader reader = {.rest = text_skip(content, MAGIC_BYTES)};
        found.version = binary_get_u32(&reader);
        found.secret = binary_get_u32(&reader);
    }
    return found;
}

bool log_file_check_version(int folder, const char *path, const char *name, struct log_header *out,
                            struct error *error)
{
    *out = (struct log_header){0};
    int fd = openat(folder, name, READ_FLAGS);
    if (fd < 0)
        return errno == ENOENT || error_set(error, ERROR_UNAVAILABLE, "cannot open %s/%s: %s", path,
                                            name, strerror(errno));
    char found[LOG_FILE_HEADER_BYTES];
    size_t length = log_file_read_at(fd, found, sizeof found, 0).length;
    close(fd);
    *out = log_file_parse_header((struct text){found, length});
    if (out->version <= LOG_FORMAT_VERSION)
        return true;
    return error_set(error, ERROR_UNAVAILABLE,
                     "%s/%s has format version %" PRIu32
                     ", and this release knows only versions up to "
                     "%d; run the release that wrote it, or choose another history.dir",
                     path, name, out->version, LOG_FORMAT_VERSION);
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
        char *room = buffer_reserve(out, READ_BYTES);
        ssize_t length = room ? read(fd, room, READ_BYTES) : -1;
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

int log_files_list(int folder, int (*visit)(void *context, const char *name), void *context)
{
    int fd = openat(folder, ".", READ_FLAGS | O_DIRECTORY);
    DIR *listing = fd >= 0 ? fdopendir(fd) : NULL;
    if (!listing) {
        int errnum = errno;
        if (fd >= 0)
            close(fd);
        return errnum;
    }
    const struct dirent *entry;
    int result;
    do {
        errno = 0;
        entry = readdir(listing);
        result = entry ? visit(context, entry->d_name) : errno;
    } while (entry && result == 0);
    closedir(listing);
    return result;
}

struct log_read log_file_read_at(int fd, char *to, size_t length, uint64_t offset)
{
    struct log_read read = {0};
    bool by_page = false;
    while (read.length < length) {
        uint64_t at = offset + read.length;
        size_t wanted = length - read.length;
        if (by_page)
            wanted = min_u64(wanted, PAGE_BYTES - at % PAGE_BYTES);
        ssize_t result = pread(fd, to + read.length, wanted, (off_t)at);
        if (result == 0)
            break;
        if (result > 0) {
            read.length += (size_t)result;
        } else if (by_page) {
            read.errnum = errno;
            memset(to + read.length, 0, wanted);
            read.length += wanted;
        } else {
            by_page = true; /* to lose as little as possible */
        }
    }
    return read;
}

bool log_error_is_shortage(int errnum)
{
    return errnum == EMFILE || errnum == ENFILE || errnum == ENOMEM;
}
