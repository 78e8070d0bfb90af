/* A descriptor keeps its number across exec, so the state holds only that number. */
#include "base/os/handover.h"

#include <fcntl.h>

void handover_put_descriptor(struct buffer *out, int fd)
{
    binary_put_u32(out, (uint32_t)fd);
    if (fcntl(fd, F_SETFD, 0) != 0)
        out->failed = true;
}

int handover_get_descriptor(struct binary_reader *in)
{
    int fd = (int)binary_get_u32(in);
    if (!in->failed && fcntl(fd, F_SETFD, FD_CLOEXEC) != 0)
        in->failed = true;
    return in->failed ? -1 : fd;
}

void handover_put_struct(struct buffer *out, const void *value, size_t size)
{
    binary_put_text(out, (struct text){value, size});
}

bool handover_get_struct(struct binary_reader *in, void *out, size_t size)
{
    struct text bytes = binary_get_text(in);
    if (!bytes.bytes || bytes.length != size)
        return false;
    memcpy(out, bytes.bytes, size);
    return true;
}
