/* Who is at the other end of a connection: the socket's peer, and on a listener with
 * proxy_protocol, the client that the peer names. */
#pragma once

#include "base/config/config.h"
#include "base/model/refusal.h"
#include "shm/streams/table_reader.h"
#include "worker/net/proxy_header.h"
#include "worker/net/socket_io.h"

struct peer {
    struct socket_identity socket; /* always the real socket, which the audit checks */
    struct proxied_client proxied;
    struct proxy_header *header; /* NULL unless the PROXY header is still awaited */
};

/* Returns false if memory runs out. Call peer_release in either case. */
bool peer_init(struct peer *peer, const struct address *address, bool expects_header);
void peer_release(struct peer *peer);

/* The client's address: the one from the PROXY header, or else the socket's peer. NULL on a Unix
 * socket without either. */
const struct ip *peer_ip(const struct peer *peer);
/* Writes that address and its port, for a log line. */
void peer_format(const struct peer *peer, char out[ADDRESS_TEXT_BYTES]);
/* Sets the summary's client to that address and its port. */
void peer_summarize(const struct peer *peer, struct request_summary *summary);

/* Reads what has arrived of the PROXY header, and leaves the bytes after it in the socket, where
 * OpenSSL or HTTP will read them. Returns a reason if the connection must be closed. A peer that
 * is not in trusted_proxies, or a bad header, is reported as a degradation. */
enum end_reason peer_read_header(struct peer *peer, int fd, const struct config *config);
