/* Compares the kernel's view of a socket's send queue from one check to the next. A queue that
 * makes no progress means a dead peer if the peer's window is open, and otherwise a peer that does
 * not read. */
#include "worker/net/dead_peer.h"

#include "base/util/clock.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

/* What the kernel reports about the bytes that have been written to a socket. */
struct send_queue {
    bool empty;
    uint32_t progress_count; /* changes whenever the peer takes some of them */
    bool unacknowledged;     /* the peer's window is open, but it has not acknowledged them */
    uint64_t silent_ms;      /* the time since the peer's last acknowledgement of any kind */
};

static struct send_queue query_tcp(int fd)
{
    /* Kernels before 5.4 do not report the window. */
    struct tcp_info info = {.tcpi_snd_wnd = 1};
    socklen_t length = sizeof info;
    if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) != 0)
        return (struct send_queue){.empty = true};
    return (struct send_queue){
        .empty = info.tcpi_unacked == 0 && info.tcpi_notsent_bytes == 0,
        .progress_count = (uint32_t)info.tcpi_bytes_acked,
        /* Even a live peer has one window probe outstanding for a moment. */
        .unacknowledged = info.tcpi_snd_wnd > 0 && (info.tcpi_unacked > 0 || info.tcpi_probes > 1),
        .silent_ms = info.tcpi_last_ack_recv,
    };
}

/* The peer of a Unix socket cannot vanish, and its unread bytes matter only once the socket is
 * full. */
static struct send_queue query_unix(const struct connection *connection)
{
    int unread = 0;
    bool known = connection->blocked && ioctl(connection->fd, SIOCOUTQ, &unread) == 0;
    return (struct send_queue){.empty = !known, .progress_count = (uint32_t)unread};
}

bool dead_peer_note_write(struct connection *connection, bool was_blocked, size_t bytes)
{
    bool is_first = connection->peer_check_ms == UINT64_MAX;
    if (!is_first && !was_blocked && !connection->blocked)
        return false;
    uint64_t now_ms = clock_monotonic_ms();
    if (is_first) {
        connection->peer_check_ms = now_ms + worker_check_interval_ms(connection->worker);
        connection->progress_ms = now_ms;
    }
    if (was_blocked && bytes > 0) {
        connection->progress_ms = now_ms;
        connection->wait_cause = CAUSE_NONE;
    }
    if (connection->blocked && connection->wait_cause == CAUSE_NONE) {
        connection->progress_ms = now_ms;
        connection->wait_cause = CAUSE_NOT_READING;
    }
    return is_first;
}

enum end_reason dead_peer_check(struct connection *connection, uint64_t now_ms)
{
    const struct config *config = connection->worker->config;
    struct send_queue send_queue =
        connection->is_unix ? query_unix(connection) : query_tcp(connection->fd);
    bool moved = send_queue.progress_count != connection->acknowledged;
    connection->acknowledged = send_queue.progress_count;
    if (moved)
        connection->progress_ms = now_ms;
    if (send_queue.empty && !connection->blocked) {
        connection->peer_check_ms = UINT64_MAX;
        connection->wait_cause = CAUSE_NONE;
        return REASON_NONE;
    }

    connection->peer_check_ms = now_ms + worker_check_interval_ms(connection->worker);
    if (send_queue.unacknowledged && !moved)
        connection->wait_cause = CAUSE_UNACKNOWLEDGED;
    else
        connection->wait_cause =
            connection->blocked || !send_queue.unacknowledged ? CAUSE_NOT_READING : CAUSE_NONE;
    uint64_t stalled_ms = clock_since(now_ms, connection->progress_ms);
    if (send_queue.unacknowledged)
        return min_u64(stalled_ms, send_queue.silent_ms) >= config->liveness.peer_timeout_ms
                   ? REASON_PEER_TIMEOUT
                   : REASON_NONE;
    return stalled_ms >= config->liveness.stall_timeout_ms ? REASON_STALLED : REASON_NONE;
}
