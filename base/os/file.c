/* Reads small files whole, and recognises byte-order marks and UTF-16. */
#include "base/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define READ_BYTES 16384

static int read_all(int fd, size_t max_bytes, struct buffer *out)
{
    for (;;) {
        char *room = buffer_reserve(out, READ_BYTES);
        if (!room)
            return ENOMEM;
        ssize_t count = read(fd, room, READ_BYTES);
        if (count == 0)
            return 0;
        if (count < 0 && errno != EINTR)
            return errno;
        if (count > 0)
            out->length += (size_t)count;
        if (out->length > max_bytes)
            return EFBIG;
    }
}

const char *file_read(const char *path, size_t max_bytes, struct buffer *out)
{
    buffer_clear(out);
    /* Without O_NONBLOCK, opening a FIFO waits for a writer. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return strerror(errno);
    int error_number = fcntl(fd, F_SETFL, 0) == 0 ? read_all(fd, max_bytes, out) : errno;
    close(fd);
    return error_number ? strerror(error_number) : NULL;
}

struct text file_without_bom(struct text content)
{
    return text_starts_with(content, TEXT("\xef\xbb\xbf")) ? text_skip(content, 3) : content;
}

struct text file_secret(struct text content)
{
    struct text secret = file_without_bom(content);
    if (secret.length > 0 && secret.bytes[secret.length - 1] == '\n') {
        secret.length--;
        if (secret.length > 0 && secret.bytes[secret.length - 1] == '\r')
            secret.length--;
    }
    return secret;
}

/* At least half the bytes of such text are zero. Counting zeros is safer than looking for a
 * byte-order mark, because a random binary secret can start with one. */
bool file_is_utf16(struct text content)
{
    size_t length = min_u64(content.length, 64), zeros = 0;
    for (size_t i = 0; i < length; i++)
        zeros += content.bytes[i] == '\0';
    return length >= 4 && zeros * 3 >= length && zeros < length;
}

ssize_t file_pread_cached(int fd, void *to, size_t length, uint64_t offset)
{
    struct iovec vector = {to, length};
#ifdef RWF_NOWAIT
    return preadv2(fd, &vector, 1, (off_t)offset, RWF_NOWAIT);
#else
    /* musl before 1.2.5 has neither the function nor the flag. */
    const long no_wait = 8;
    return syscall(SYS_preadv2, fd, &vector, 1L, offset, 0L, no_wait);
#endif
}
