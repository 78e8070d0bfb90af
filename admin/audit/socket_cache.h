/* Remembers, for the length of one audit pass, which sockets the kernel has reported as healthy.
 *
 * This saves a lookup for each further HTTP/2 stream on the same connection. Once a listener has
 * needed many lookups, the cache also has the kernel dump all of that listener's sockets, which
 * costs a seventh as much for each socket. A dump may skip sockets, so it is trusted only for the
 * healthy ones: a socket that is missing from it is looked up individually. */
#pragma once

#include "admin/audit/sock_diag.h"
#include "base/config/config.h"

/* All zeros between passes. */
struct socket_cache {
    uint64_t *cookies; /* a hash set with open addressing; 0 marks an empty bucket */
    size_t capacity, count;
    struct {
        uint8_t family;
        uint16_t port;
        uint32_t lookups;
    } listeners[CONFIG_MAX_LISTENERS];
    size_t listener_count;
    bool is_dumping; /* call socket_cache_read_dump until this is false */
};

/* Sizes the cache for `connections` sockets. If memory runs out, it caches nothing and every socket
 * is looked up. */
void socket_cache_init(struct socket_cache *cache, uint64_t connections);
void socket_cache_free(struct socket_cache *cache);

/* Answers from the cache, or else asks the kernel. It may start a dump, which sets `is_dumping`. */
struct socket_report socket_cache_look_up(struct socket_cache *cache, struct sock_diag *diag,
                                          const struct socket_identity *socket);
void socket_cache_read_dump(struct socket_cache *cache, struct sock_diag *diag);
