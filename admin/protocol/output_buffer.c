/* Flushes an admin client's output. Each flush calls send once, because a short write means that
 * the socket is full. */
#include "admin/protocol/output_buffer.h"

#include <errno.h>
#include <sys/socket.h>

#define KEPT_IDLE_BYTES (128u << 10)

void output_buffer_flush(struct output_buffer *output, int fd)
{
    if (output->lines.failed) {
        output->is_broken = true;
        shutdown(fd, SHUT_RDWR);
    }
    if (!output->is_broken && output_buffer_backlog(output) > 0) {
        ssize_t sent = send(fd, output->lines.bytes + output->sent, output_buffer_backlog(output),
                            MSG_NOSIGNAL);
        if (sent >= 0)
            output->sent += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            output->is_broken = true;
    }
    if (output->is_broken || output_buffer_backlog(output) == 0) {
        if (output->lines.capacity > KEPT_IDLE_BYTES)
            buffer_free(&output->lines);
        buffer_clear(&output->lines);
        output->sent = 0;
    } else if (output->sent > output_buffer_backlog(output)) {
        buffer_consume(&output->lines, output->sent);
        output->sent = 0;
    }
}
