/* Keeps a connection's addresses, and reads the PROXY header from its socket. */
#include "worker/net/peer.h"

#include "base/os/degradation.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Enough for the headers of the common proxies. A longer one takes several turns of the loop. */
#define PEEK_BYTES 512

bool peer_init(struct peer *peer, const struct address *address, bool expects_header)
{
    *peer = (struct peer){.header = expects_header ? calloc(1, sizeof *peer->header) : NULL};
    bool is_ip = address_to_ip(address, &peer->socket.peer_ip, &peer->socket.peer_port);
    peer->socket.family = is_ip ? (uint8_t)address->storage.ss_family : AF_UNIX;
    return peer->header || !expects_header;
}

void peer_release(struct peer *peer)
{
    free(peer->header);
}

const struct ip *peer_ip(const struct peer *peer)
{
    if (peer->proxied.is_known)
        return &peer->proxied.ip;
    return peer->socket.family == AF_UNIX ? NULL : &peer->socket.peer_ip;
}

void peer_summarize(const struct peer *peer, struct request_summary *summary)
{
    const struct ip *ip = peer_ip(peer);
    if (!ip)
        return;
    summary->client = *ip;
    summary->port = ip == &peer->socket.peer_ip ? peer->socket.peer_port : peer->proxied.port;
    summary->has_client = true;
}

void peer_format(const struct peer *peer, char out[ADDRESS_TEXT_BYTES])
{
    const struct ip *ip = peer_ip(peer);
    if (ip)
        ip_format(ip, peer->proxied.is_known ? peer->proxied.port : peer->socket.peer_port, out);
    else
        (void)snprintf(out, ADDRESS_TEXT_BYTES, "a Unix socket");
}

static enum end_reason refuse(const struct peer *peer, const char *problem)
{
    char address[ADDRESS_TEXT_BYTES];
    peer_format(peer, address);
    degradation_report(DEGRADED_PROXY_HEADER_REFUSED, "from %s: %s", address, problem);
    return REASON_PROTOCOL_ERROR;
}

enum end_reason peer_read_header(struct peer *peer, int fd, const struct config *config)
{
    char bytes[PEEK_BYTES];
    ssize_t got = recv(fd, bytes, sizeof bytes, MSG_PEEK);
    if (got <= 0)
        return got == 0 ? REASON_CLIENT_CLOSED : socket_io_errno_reason(errno);
    if (!config_trusts_proxy(config, peer_ip(peer)))
        return refuse(peer, "it is not in trusted_proxies");
    size_t taken = proxy_header_feed(peer->header, (struct text){bytes, (size_t)got});
    if (peer->header->problem)
        return refuse(peer, peer->header->problem);
    if (recv(fd, bytes, taken, 0) != (ssize_t)taken)
        return REASON_IO_ERROR;
    if (peer->header->is_complete) {
        peer->proxied = peer->header->client;
        free(peer->header);
        peer->header = NULL;
    }
    return REASON_NONE;
}
