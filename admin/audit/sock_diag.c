/* Builds inet_diag and unix_diag queries and parses the replies; see sock_diag(7). A socket is
 * identified by its addresses or its inode, together with its cookie (SO_COOKIE), which tells it
 * from a later socket at the same address. */
#include "admin/audit/sock_diag.h"

#include <errno.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <linux/unix_diag.h>

/* Kernel constants that its exported headers do not define. */
enum {
    KERNEL_ESTABLISHED = 1,
    KERNEL_CLOSE = 7,
    KERNEL_CLOSE_WAIT = 8,
    KERNEL_LAST_ACK = 9,
    KERNEL_TIMER_PROBE = 4,
    KERNEL_RECEIVE_SHUTDOWN = 1,
};

/* The kernel fills the whole buffer in one recv, so this size limits how long one call takes. */
#define REPLY_BYTES 16384

struct sock_diag {
    int lookup_fd, dump_fd;
    bool supports_tcp, supports_unix;
    uint32_t sequence;
    uint32_t device; /* the device on which a thorough lookup last found a socket, or 0 */
    union {
        struct nlmsghdr header;
        char bytes[REPLY_BYTES];
    } reply;
};

struct query {
    struct nlmsghdr header;
    union {
        struct inet_diag_req_v2 tcp;
        struct unix_diag_req local;
    };
};

static struct query query_for(int family, uint16_t flags)
{
    struct query query = {.header = {.nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = flags}};
    if (family == AF_UNIX) {
        query.header.nlmsg_len = NLMSG_LENGTH(sizeof query.local);
        query.local.sdiag_family = AF_UNIX;
        query.local.udiag_states = 1u << KERNEL_ESTABLISHED;
    } else {
        query.header.nlmsg_len = NLMSG_LENGTH(sizeof query.tcp);
        query.tcp.sdiag_family = (uint8_t)family;
        query.tcp.sdiag_protocol = IPPROTO_TCP;
        query.tcp.idiag_states = 1u << KERNEL_ESTABLISHED;
    }
    return query;
}

static void put_ip(uint32_t out[4], const struct ip *ip, int family)
{
    size_t length = family == AF_INET ? sizeof(struct in_addr) : sizeof ip->bytes;
    memcpy(out, ip->bytes + sizeof ip->bytes - length, length);
}

static struct query lookup_query(const struct socket_identity *socket, uint32_t device)
{
    struct query query = query_for(socket->family, NLM_F_REQUEST);
    uint32_t *cookie;
    if (socket->family == AF_UNIX) {
        query.local.udiag_ino = socket->inode;
        cookie = query.local.udiag_cookie;
    } else {
        query.tcp.idiag_ext = 1u << (INET_DIAG_INFO - 1);
        query.tcp.id.idiag_sport = htons(socket->local_port);
        query.tcp.id.idiag_dport = htons(socket->peer_port);
        query.tcp.id.idiag_if = device;
        put_ip(query.tcp.id.idiag_src, &socket->local_ip, socket->family);
        put_ip(query.tcp.id.idiag_dst, &socket->peer_ip, socket->family);
        cookie = query.tcp.id.idiag_cookie;
    }
    cookie[0] = (uint32_t)socket->cookie;
    cookie[1] = (uint32_t)(socket->cookie >> 32);
    return query;
}

/* Copies up to `size` bytes of the attribute `type`, if the message has it. The attributes follow a
 * body of `body_size` bytes. */
static void copy_attribute(const struct nlmsghdr *message, size_t body_size, unsigned type,
                           void *out, size_t size)
{
    int left = (int)(message->nlmsg_len - NLMSG_SPACE(body_size));
    const struct rtattr *attribute = (const void *)((const char *)message + NLMSG_SPACE(body_size));
    for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
        if (attribute->rta_type == type)
            memcpy(out, RTA_DATA(attribute), min_u64(size, RTA_PAYLOAD(attribute)));
}

static struct socket_report parse_unix_report(const struct nlmsghdr *message)
{
    uint8_t shutdown = 0;
    copy_attribute(message, sizeof(struct unix_diag_msg), UNIX_DIAG_SHUTDOWN, &shutdown, 1);
    return (struct socket_report){.condition = shutdown & KERNEL_RECEIVE_SHUTDOWN ? SOCKET_GONE
                                                                                  : SOCKET_HEALTHY};
}

static struct socket_report parse_tcp_report(const struct nlmsghdr *message)
{
    const struct inet_diag_msg *body = NLMSG_DATA(message);
    /* An inode of 0 means that no process has the socket open. */
    if (body->idiag_inode == 0 || body->idiag_state == KERNEL_CLOSE ||
        body->idiag_state == KERNEL_CLOSE_WAIT || body->idiag_state == KERNEL_LAST_ACK)
        return (struct socket_report){.condition = SOCKET_GONE};
    if (body->idiag_retrans == 0 && body->idiag_timer != KERNEL_TIMER_PROBE)
        return (struct socket_report){.condition = SOCKET_HEALTHY};

    struct tcp_info info = {0};
    copy_attribute(message, sizeof *body, INET_DIAG_INFO, &info, sizeof info);
    /* Distinguish a peer that has vanished from one that only does not read. A live peer answers
     * each window probe, so at most one is outstanding. It also answers a retransmission that does
     * not fit its window, although it does not accept the data. */
    bool is_ignored = info.tcpi_retransmits > 0 &&
                      info.tcpi_last_ack_recv > info.tcpi_last_data_sent + info.tcpi_rtt / 1000;
    if (is_ignored || info.tcpi_probes > 1)
        return (struct socket_report){SOCKET_UNANSWERED, info.tcpi_bytes_acked};
    return (struct socket_report){SOCKET_WINDOW_CLOSED, info.tcpi_bytes_acked};
}

/* Sets *cookie and returns the socket's state, or SOCKET_UNKNOWN if the message describes no
 * socket. */
static struct socket_report parse_report(const struct nlmsghdr *message, uint64_t *cookie)
{
    const struct unix_diag_msg *local = NLMSG_DATA(message);
    const struct inet_diag_msg *tcp = NLMSG_DATA(message);
    if (message->nlmsg_type == SOCK_DIAG_BY_FAMILY &&
        message->nlmsg_len >= NLMSG_SPACE(sizeof *local)) {
        if (local->udiag_family == AF_UNIX) {
            *cookie = (uint64_t)local->udiag_cookie[1] << 32 | local->udiag_cookie[0];
            return parse_unix_report(message);
        }
        if (message->nlmsg_len >= NLMSG_SPACE(sizeof *tcp)) {
            *cookie = (uint64_t)tcp->id.idiag_cookie[1] << 32 | tcp->id.idiag_cookie[0];
            return parse_tcp_report(message);
        }
    }
    return (struct socket_report){.condition = SOCKET_UNKNOWN};
}

/* ESTALE means that the address now belongs to a socket with another cookie. */
static bool is_not_found_error(const struct nlmsghdr *message)
{
    const struct nlmsgerr *failure = NLMSG_DATA(message);
    return message->nlmsg_type == NLMSG_ERROR &&
           message->nlmsg_len >= NLMSG_LENGTH(sizeof *failure) &&
           (failure->error == -ENOENT || failure->error == -ESTALE);
}

/* Looks up one socket. Returns false only if the kernel says that there is no such socket. If the
 * query itself fails, it returns true with SOCKET_UNKNOWN. */
static bool find(struct sock_diag *diag, const struct socket_identity *socket, uint32_t device,
                 struct socket_report *report)
{
    *report = (struct socket_report){.condition = SOCKET_UNKNOWN};
    struct query query = lookup_query(socket, device);
    query.header.nlmsg_seq = ++diag->sequence;
    if (send(diag->lookup_fd, &query, query.header.nlmsg_len, 0) < 0)
        return true;
    const struct nlmsghdr *reply = &diag->reply.header;
    do {
        ssize_t length = recv(diag->lookup_fd, diag->reply.bytes, REPLY_BYTES, 0);
        if (!NLMSG_OK(reply, length))
            return true;
    } while (reply->nlmsg_seq != diag->sequence);

    uint64_t cookie;
    *report = parse_report(reply, &cookie);
    return !is_not_found_error(reply);
}

static bool find_on_any_device(struct sock_diag *diag, const struct socket_identity *socket,
                               struct socket_report *report)
{
    struct if_nameindex *devices = if_nameindex();
    if (!devices)
        return false;
    const struct if_nameindex *device = devices;
    while (device->if_index != 0 && !find(diag, socket, device->if_index, report))
        device++;
    uint32_t found = device->if_index;
    if_freenameindex(devices);
    if (found != 0)
        diag->device = found;
    return found != 0;
}

struct socket_report sock_diag_look_up(struct sock_diag *diag, const struct socket_identity *socket,
                                       bool is_thorough)
{
    struct socket_report report = {.condition = SOCKET_UNKNOWN};
    if (socket->cookie == 0 || !sock_diag_supports(diag, socket->family))
        return report;
    /* A query that names a device also finds the sockets that are not bound to any. */
    if (find(diag, socket, diag->device, &report) ||
        (is_thorough && socket->family != AF_UNIX && find_on_any_device(diag, socket, &report)))
        return report;
    return (struct socket_report){.condition = SOCKET_GONE};
}

bool sock_diag_begin_dump(struct sock_diag *diag, int family, uint16_t port)
{
    struct query query = query_for(family, NLM_F_REQUEST | NLM_F_DUMP);
    if (family != AF_UNIX)
        query.tcp.id.idiag_sport = htons(port);
    return sock_diag_supports(diag, family) &&
           send(diag->dump_fd, &query, query.header.nlmsg_len, 0) >= 0;
}

bool sock_diag_read_dump(struct sock_diag *diag, void (*on_healthy)(void *context, uint64_t cookie),
                         void *context)
{
    ssize_t left = recv(diag->dump_fd, diag->reply.bytes, REPLY_BYTES, 0);
    if (left <= 0)
        return false;
    for (const struct nlmsghdr *message = &diag->reply.header; NLMSG_OK(message, left);
         message = NLMSG_NEXT(message, left)) {
        if (message->nlmsg_type == NLMSG_DONE || message->nlmsg_type == NLMSG_ERROR)
            return false;
        uint64_t cookie = 0;
        if (parse_report(message, &cookie).condition == SOCKET_HEALTHY)
            on_healthy(context, cookie);
    }
    return true;
}

/* Checks that the kernel finds the socket while it is open, and no longer once it is closed. Closes
 * `fd`. */
static bool self_test(struct sock_diag *diag, int fd, struct socket_identity *identity)
{
    struct socket_report report;
    socklen_t size = sizeof identity->cookie;
    bool is_found = getsockopt(fd, SOL_SOCKET, SO_COOKIE, &identity->cookie, &size) == 0 &&
                    find(diag, identity, 0, &report) && report.condition == SOCKET_HEALTHY;
    close(fd);
    return is_found && !find(diag, identity, 0, &report);
}

static bool self_test_tcp(struct sock_diag *diag)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    struct address address = {.length = sizeof address.storage};
    struct sockaddr *raw = (struct sockaddr *)&address.storage;
    struct sockaddr_in loopback = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct socket_identity identity = {.family = AF_INET};
    if (bind(fd, (struct sockaddr *)&loopback, sizeof loopback) != 0 || listen(fd, 1) != 0 ||
        getsockname(fd, raw, &address.length) != 0 ||
        !address_to_ip(&address, &identity.local_ip, &identity.local_port)) {
        close(fd);
        return false;
    }
    return self_test(diag, fd, &identity);
}

static bool self_test_unix(struct sock_diag *diag)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    struct stat status;
    if (fstat(fd, &status) != 0) {
        close(fd);
        return false;
    }
    struct socket_identity identity = {.family = AF_UNIX, .inode = (uint32_t)status.st_ino};
    return self_test(diag, fd, &identity);
}

static int open_netlink(void)
{
    return socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

struct sock_diag *sock_diag_new(void)
{
    struct sock_diag *diag = calloc(1, sizeof *diag);
    if (!diag)
        return NULL;
    diag->lookup_fd = open_netlink();
    diag->dump_fd = open_netlink();
    if (diag->lookup_fd >= 0 && diag->dump_fd >= 0) {
        diag->supports_tcp = self_test_tcp(diag);
        diag->supports_unix = self_test_unix(diag);
    }
    return diag;
}

void sock_diag_free(struct sock_diag *diag)
{
    if (!diag)
        return;
    if (diag->lookup_fd >= 0)
        close(diag->lookup_fd);
    if (diag->dump_fd >= 0)
        close(diag->dump_fd);
    free(diag);
}

bool sock_diag_supports(const struct sock_diag *diag, int family)
{
    if (family == AF_UNIX)
        return diag->supports_unix;
    return (family == AF_INET || family == AF_INET6) && diag->supports_tcp;
}
