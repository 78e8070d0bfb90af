/* The roll call of one audit pass: which sockets the kernel has already called fine.
 *
 * It spares a lookup for each further HTTP/2 stream of a connection. And once a listener has cost
 * many lookups, it has the kernel dump that listener's sockets, at a seventh of the price. Only
 * good news is taken from a dump: a socket that is missing from it gets a lookup of its own. */
#pragma once

#include "admin/audit/sock_diag.h"
#include "base/config/config.h"

/* All zeros between passes. */
struct socket_cache {
    uint64_t *cookies; /* open addressing; 0 is an empty place */
    size_t capacity, count;
    struct {
        uint8_t family;
        uint16_t port;
        uint32_t lookups;
    } listeners[CONFIG_MAX_LISTENERS];
    size_t listener_count;
    bool is_dumping; /* call socket_cache_read_dump until it is not */
};

/* Without memory, every socket is looked up. */
void socket_cache_init(struct socket_cache *cache, uint64_t connections);
void socket_cache_free(struct socket_cache *cache);

struct socket_report socket_cache_look_up(struct socket_cache *cache, struct sock_diag *diag,
                                          const struct socket_identity *socket);
void socket_cache_read_dump(struct socket_cache *cache, struct sock_diag *diag);
