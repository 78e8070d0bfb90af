/* Opens and closes the two sides of a channel, and passes descriptors between them. */
#include "shm/ipc/channel_side.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(CHANNEL_MAX_DESCRIPTORS * sizeof(int))];
};

bool channel_sides_open(struct channel_side *first, struct channel_side *second)
{
    int forth[2] = {-1, -1}, back[2] = {-1, -1}, sockets[2] = {-1, -1};
    bool is_open =
        pipe2(forth, O_NONBLOCK | O_CLOEXEC) == 0 && pipe2(back, O_NONBLOCK | O_CLOEXEC) == 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets) == 0;
    *first = (struct channel_side){
        {[CHANNEL_IN] = back[0], [CHANNEL_OUT] = forth[1], [CHANNEL_SOCKET] = sockets[0]}};
    *second = (struct channel_side){
        {[CHANNEL_IN] = forth[0], [CHANNEL_OUT] = back[1], [CHANNEL_SOCKET] = sockets[1]}};
    if (!is_open) {
        channel_side_close(*first);
        channel_side_close(*second);
    }
    return is_open;
}

static void close_all(const int *fds, size_t count)
{
    int saved_errno = errno;
    for (size_t i = 0; i < count; i++)
        if (fds[i] >= 0)
            close(fds[i]);
    errno = saved_errno;
}

void channel_side_close(struct channel_side side)
{
    close_all(side.fds, CHANNEL_SIDE_FDS);
}

bool channel_side_send_descriptors(struct channel_side side, const int *fds, size_t count)
{
    assert(count <= CHANNEL_MAX_DESCRIPTORS);
    size_t size = count * sizeof *fds;
    union control_message control = {.space = {0}};
    control.header.cmsg_len = CMSG_LEN(size);
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&control.header), fds, size);
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(size)};
    return sendmsg(side.fds[CHANNEL_SOCKET], &message, MSG_NOSIGNAL) == 1;
}

bool channel_side_receive_descriptors(struct channel_side side, int *fds, size_t count)
{
    union control_message control;
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    if (recvmsg(side.fds[CHANNEL_SOCKET], &message, MSG_CMSG_CLOEXEC) != 1 ||
        message.msg_controllen == 0 || control.header.cmsg_type != SCM_RIGHTS)
        return false;
    int received[CHANNEL_MAX_DESCRIPTORS];
    size_t received_count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof *fds;
    memcpy(received, CMSG_DATA(&control.header), received_count * sizeof *fds);
    if (received_count != count) {
        close_all(received, received_count);
        return false;
    }
    memcpy(fds, received, count * sizeof *fds);
    return true;
}
