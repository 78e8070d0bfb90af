/* One send for each flush: a short one means that the socket is full. */
#include "admin/protocol/output_buffer.h"

#include <errno.h>
#include <sys/socket.h>

#define KEPT_IDLE_BYTES (128u << 10)

void outlet_flush(struct outlet *outlet, int fd)
{
    if (outlet->lines.failed) {
        outlet->is_broken = true;
        shutdown(fd, SHUT_RDWR);
    }
    if (!outlet->is_broken && outlet_backlog(outlet) > 0) {
        ssize_t sent =
            send(fd, outlet->lines.bytes + outlet->sent, outlet_backlog(outlet), MSG_NOSIGNAL);
        if (sent >= 0)
            outlet->sent += (size_t)sent;
        else if (errno != EAGAIN && errno != EINTR)
            outlet->is_broken = true;
    }
    if (outlet->is_broken || outlet_backlog(outlet) == 0) {
        if (outlet->lines.capacity > KEPT_IDLE_BYTES)
            buffer_free(&outlet->lines);
        buffer_clear(&outlet->lines);
        outlet->sent = 0;
    } else if (outlet->sent > outlet_backlog(outlet)) {
        buffer_consume(&outlet->lines, outlet->sent);
        outlet->sent = 0;
    }
}
