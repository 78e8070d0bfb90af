#include "bench/load/link.h"

#include "base/util/clock.h"
#include "bench/load/fail.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <unistd.h>

#define SOURCES_IN_BLOCK 16
#define LINKS_PER_TURN 256

static void check(int result, const char *call)
{
    if (result < 0)
        fail("%s: %s", call, strerror(errno));
}

/* One version, cipher and key exchange, so that every server does the same work. The certificate is
 * one that the driver has just made for its own server, so it is not verified. */
static SSL_CTX *new_tls_context(void)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
        !SSL_CTX_set_ciphersuites(context, "TLS_AES_128_GCM_SHA256") ||
        !SSL_CTX_set1_groups_list(context, "X25519"))
        fail("cannot set up TLS");
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

struct loop *loop_new(uint8_t source_block)
{
    struct loop *loop = allocate_or_fail(1, sizeof *loop);
    loop->source_block = source_block;
    loop->tls = new_tls_context();
    loop->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    check(loop->epoll_fd, "epoll_create1");
    struct epoll_event event = {.events = EPOLLIN};
    check(epoll_ctl(loop->epoll_fd, EPOLL_CTL_ADD, STDIN_FILENO, &event),
          "standard input must be a pipe or a terminal");
    return loop;
}

static void watch(struct link *link, int operation)
{
    struct epoll_event event = {EPOLLIN | (link->wants_write ? EPOLLOUT : 0), {.ptr = link}};
    check(epoll_ctl(link->loop->epoll_fd, operation, link->fd, &event), "epoll_ctl");
}

static void prepare_tcp(struct link *link)
{
    struct loop *loop = link->loop;
    uint32_t host = 1 + (uint32_t)(loop->connections++ % SOURCES_IN_BLOCK);
    struct sockaddr_in source = {
        .sin_family = AF_INET,
        .sin_addr.s_addr = htonl(0x7f010000u | (uint32_t)loop->source_block << 8 | host),
    };
    int on = 1;
    check(setsockopt(link->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "TCP_NODELAY");
    check(setsockopt(link->fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on),
          "IP_BIND_ADDRESS_NO_PORT");
    check(bind(link->fd, (struct sockaddr *)&source, sizeof source), "bind");
}

static void start_tls(struct link *link, const struct options *options)
{
    struct text protocol = options->http2 ? TEXT("\x02h2") : TEXT("\x08http/1.1");
    link->tls = SSL_new(link->loop->tls);
    if (!link->tls || !SSL_set_fd(link->tls, link->fd) ||
        SSL_set_alpn_protos(link->tls, (const uint8_t *)protocol.bytes, protocol.length) != 0)
        fail("cannot set up a TLS connection");
    if (options->resume && !SSL_set_session(link->tls, link->loop->session))
        fail("cannot resume a TLS session");
    SSL_set_connect_state(link->tls);
}

static void keep_session(struct link *link)
{
    if (link->tls && !link->loop->session && SSL_SESSION_is_resumable(SSL_get_session(link->tls)))
        link->loop->session = SSL_get1_session(link->tls);
}

void link_open(struct link *link, struct loop *loop, const struct options *options,
               link_receive *receive)
{
    const struct address *address = &options->address;
    if (address->storage.ss_family == AF_UNSPEC)
        fail("address: missing");
    *link = (struct link){.loop = loop, .receive = receive};
    link->fd = socket(address->storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    check(link->fd, "socket");
    if (address->storage.ss_family == AF_INET)
        prepare_tcp(link);
    if (connect(link->fd, (const struct sockaddr *)&address->storage, address->length) < 0 &&
        errno != EINPROGRESS)
        fail("connect: %s", strerror(errno));
    if (options->tls)
        start_tls(link, options);
    watch(link, EPOLL_CTL_ADD);
}

/* Turns the result of SSL_read or SSL_write into that of recv or send. */
static ssize_t tls_result(const struct link *link, int result)
{
    if (result > 0)
        return result;
    int error = SSL_get_error(link->tls, result);
    ERR_clear_error();
    if (error == SSL_ERROR_ZERO_RETURN)
        return 0;
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        errno = EAGAIN;
    else if (error != SSL_ERROR_SYSCALL || errno == EAGAIN)
        errno = EPROTO;
    return -1;
}

void link_flush(struct link *link)
{
    ssize_t sent = 1;
    while (sent > 0 && content_or_fail(&link->output).length > 0) {
        struct text output = buffer_text(&link->output);
        sent = link->tls ? tls_result(link, SSL_write(link->tls, output.bytes, (int)output.length))
                         : send(link->fd, output.bytes, output.length, 0);
        if (sent > 0)
            buffer_consume(&link->output, (size_t)sent);
        else if (sent == 0 || errno != EAGAIN)
            fail("cannot write to the server: %s", sent ? strerror(errno) : "it has closed");
    }
    bool wants_write = link->output.length > 0 && (!link->tls || SSL_want_write(link->tls));
    if (wants_write != link->wants_write) {
        link->wants_write = wants_write;
        watch(link, EPOLL_CTL_MOD);
    }
}

/* False if there is no more to do for now; the link may then be gone. */
static bool read_once(struct link *link)
{
    struct loop *loop = link->loop;
    ssize_t length = link->tls
                         ? tls_result(link, SSL_read(link->tls, loop->input, sizeof loop->input))
                         : recv(link->fd, loop->input, sizeof loop->input, 0);
    if (length > 0) {
        keep_session(link);
        loop->tally.read_us = clock_monotonic_us();
        return link->receive(link, (struct text){loop->input, (size_t)length}) && link->tls &&
               SSL_has_pending(link->tls);
    }
    if (length < 0 && errno == EAGAIN)
        return false;
    if (!loop->tally.streams_may_end)
        fail("the server ended a connection: %s", length ? strerror(errno) : "closed");
    link_close(link);
    return false;
}

static void serve(struct link *link)
{
    struct tally *tally = &link->loop->tally;
    if (link->output.length > 0)
        link_flush(link);
    if (link->tls && !SSL_is_init_finished(link->tls))
        return; /* link_flush drives the handshake */

    uint64_t before = tally->deliveries;
    while (read_once(link))
        continue;
    tally->reads += tally->deliveries > before;
}

bool loop_turn(struct loop *loop, int timeout_ms)
{
    struct epoll_event events[LINKS_PER_TURN];
    int count = epoll_wait(loop->epoll_fd, events, LINKS_PER_TURN, timeout_ms);
    if (count < 0 && errno != EINTR)
        fail("epoll_wait: %s", strerror(errno));

    bool has_command = false;
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr)
            serve(events[i].data.ptr);
        else
            has_command = true;
    }
    return has_command;
}

void link_stop_reading(struct link *link)
{
    watch(link, EPOLL_CTL_DEL);
}

void link_close(struct link *link)
{
    SSL_free(link->tls);
    close(link->fd);
    buffer_free(&link->output);
    *link = (struct link){.loop = link->loop, .fd = -1};
}
