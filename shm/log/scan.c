/* Finds records in a file through a window. */
#include "shm/log/scan.h"

#include "base/os/disk_task.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define WINDOW_BYTES ((size_t)64 << 10)

int log_scan_open(struct log_scan *scan, int folder, const char *name)
{
    *scan = (struct log_scan){
        .fd = DISK_CALL(openat(folder, name, O_RDONLY | O_CLOEXEC)),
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
    struct log_read read = DISK_CALL(log_file_read_at(scan->fd, room, wanted, scan->offset));
    if (read.errnum)
        scan->read_error = read.errnum;
    scan->window.length = read.length;
    if (read.length < wanted)
        *limit = scan->offset + read.length;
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
            record_find(bytes, limit - scan->offset - bytes.length, scan->secret, &skipped, out);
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
