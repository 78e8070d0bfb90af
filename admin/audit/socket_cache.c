/* The cache is a hash set of socket cookies. It never grows, because rehashing a large set would
 * take longer than a slice. When it is three quarters full, further sockets are not cached. */
#include "admin/audit/socket_cache.h"

#include <stdlib.h>

/* A TCP dump walks the kernel's whole socket table, however few of the sockets are ours, so it pays
 * off only after many lookups. For Unix sockets every single lookup walks the table, so a dump pays
 * off early. */
#define TCP_LOOKUPS_BEFORE_DUMP 1024
#define UNIX_LOOKUPS_BEFORE_DUMP 16
#define MIN_CAPACITY 256

void socket_cache_init(struct socket_cache *cache, uint64_t connections)
{
    size_t capacity = MIN_CAPACITY;
    while (capacity < 2 * min_u64(connections, STREAM_TABLE_MAX_SLOTS))
        capacity *= 2;
    *cache = (struct socket_cache){.cookies = calloc(capacity, sizeof *cache->cookies)};
    cache->capacity = cache->cookies ? capacity : 0;
}

void socket_cache_free(struct socket_cache *cache)
{
    free(cache->cookies);
    *cache = (struct socket_cache){0};
}

/* Returns the bucket that holds the cookie, or the empty bucket where it belongs. The kernel
 * assigns cookies from a counter, so a multiplication is enough to spread them. */
static uint64_t *find_bucket(const struct socket_cache *cache, uint64_t cookie)
{
    size_t mask = cache->capacity - 1;
    size_t index = (size_t)(cookie * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (cache->cookies[index] != 0 && cache->cookies[index] != cookie)
        index = (index + 1) & mask;
    return &cache->cookies[index];
}

static void remember_healthy(void *context, uint64_t cookie)
{
    struct socket_cache *cache = context;
    if (cache->count >= cache->capacity / 4 * 3)
        return;
    uint64_t *bucket = find_bucket(cache, cookie);
    cache->count += *bucket == 0;
    *bucket = cookie;
}

/* Counts a lookup against its listener. Returns true once for each listener, when its lookups have
 * cost as much as a dump would. */
static bool count_lookup(struct socket_cache *cache, uint8_t family, uint16_t port)
{
    size_t i = 0;
    while (i < cache->listener_count &&
           (cache->listeners[i].family != family || cache->listeners[i].port != port))
        i++;
    if (i == COUNT_OF(cache->listeners))
        return false;
    if (i == cache->listener_count) {
        cache->listeners[i].family = family;
        cache->listeners[i].port = port;
        cache->listener_count++;
    }
    return ++cache->listeners[i].lookups ==
           (family == AF_UNIX ? UNIX_LOOKUPS_BEFORE_DUMP : TCP_LOOKUPS_BEFORE_DUMP);
}

struct socket_report socket_cache_look_up(struct socket_cache *cache, struct sock_diag *diag,
                                          const struct socket_identity *socket)
{
    if (cache->capacity > 0 && *find_bucket(cache, socket->cookie) != 0)
        return (struct socket_report){.condition = SOCKET_HEALTHY};
    struct socket_report report = sock_diag_look_up(diag, socket, false);
    if (report.condition == SOCKET_UNKNOWN)
        return report;
    if (report.condition == SOCKET_HEALTHY)
        remember_healthy(cache, socket->cookie);
    uint16_t port = socket->family == AF_UNIX ? 0 : socket->local_port;
    if (count_lookup(cache, socket->family, port) && !cache->is_dumping)
        cache->is_dumping = sock_diag_begin_dump(diag, socket->family, port);
    return report;
}

void socket_cache_read_dump(struct socket_cache *cache, struct sock_diag *diag)
{
    cache->is_dumping = sock_diag_read_dump(diag, remember_healthy, cache);
}
