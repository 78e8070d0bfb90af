/* Parses the header of the PROXY protocol, versions 1 and 2, with which a proxy names its client
 * at the start of a connection. It does no I/O, and takes the bytes in any pieces. */
#pragma once

#include "base/os/address.h"

/* The longest version 1 line. It also holds all of version 2 that the broker uses. */
#define PROXY_HEADER_KEPT_BYTES 107

/* The client that a proxy has named. */
struct proxied_client {
    /* False if the proxy speaks for itself, as in a health check, or if its client has no IP
     * address. */
    bool is_known;
    uint16_t port;
    struct ip ip;
};

/* Start with all zeros. */
struct proxy_header {
    bool is_complete;
    const char *problem; /* why the bytes are not a header; NULL while they may be one */
    struct proxied_client client;

    uint32_t length; /* how many bytes have been taken */
    char kept[PROXY_HEADER_KEPT_BYTES];
};

/* Returns how many of the bytes it has taken. That is all of them, unless the header is then
 * complete or has a problem. */
size_t proxy_header_feed(struct proxy_header *header, struct text bytes);
