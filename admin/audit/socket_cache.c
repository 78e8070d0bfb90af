/* A set of socket cookies that never grows, since rehashing a large one would outlast a slice. */
#include "admin/audit/socket_cache.h"

#include <stdlib.h>

/* A TCP dump walks the kernel's whole table, however few sockets are ours. A Unix lookup does. */
#define TCP_LOOKUPS_BEFORE_DUMP 1024
#define UNIX_LOOKUPS_BEFORE_DUMP 16
#define LEAST_CAPACITY 256

void roll_begin(struct roll *roll, uint64_t connections)
{
    size_t capacity = LEAST_CAPACITY;
    while (capacity < 2 * min_u64(connections, STREAM_TABLE_MAX_SLOTS))
        capacity *= 2;
    *roll = (struct roll){.cookies = calloc(capacity, sizeof *roll->cookies)};
    roll->capacity = roll->cookies ? capacity : 0;
}

void roll_end(struct roll *roll)
{
    free(roll->cookies);
    *roll = (struct roll){0};
}

/* The cookie's place, or the empty one where it would go. The kernel counts cookies up, so the
 * multiplier only has to spread them. */
static uint64_t *place_of(const struct roll *roll, uint64_t cookie)
{
    size_t mask = roll->capacity - 1;
    size_t index = (size_t)(cookie * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (roll->cookies[index] != 0 && roll->cookies[index] != cookie)
        index = (index + 1) & mask;
    return &roll->cookies[index];
}

static void note_fine(void *context, uint64_t cookie)
{
    struct roll *roll = context;
    if (roll->count >= roll->capacity / 4 * 3)
        return;
    uint64_t *place = place_of(roll, cookie);
    roll->count += *place == 0;
    *place = cookie;
}

/* True once for each listener: when its lookups reach the price of a dump. */
static bool count_lookup(struct roll *roll, uint8_t family, uint16_t port)
{
    size_t i = 0;
    while (i < roll->listener_count &&
           (roll->listeners[i].family != family || roll->listeners[i].port != port))
        i++;
    if (i == COUNT_OF(roll->listeners))
        return false;
    if (i == roll->listener_count) {
        roll->listeners[i].family = family;
        roll->listeners[i].port = port;
        roll->listener_count++;
    }
    return ++roll->listeners[i].lookups ==
           (family == AF_UNIX ? UNIX_LOOKUPS_BEFORE_DUMP : TCP_LOOKUPS_BEFORE_DUMP);
}

struct socket_report roll_ask(struct roll *roll, struct sockdiag *diag,
                              const struct socket_identity *socket)
{
    if (roll->capacity > 0 && *place_of(roll, socket->cookie) != 0)
        return (struct socket_report){.condition = SOCKET_FINE};
    struct socket_report report = sockdiag_look_up(diag, socket, false);
    if (report.condition == SOCKET_UNKNOWN)
        return report;
    if (report.condition == SOCKET_FINE)
        note_fine(roll, socket->cookie);
    uint16_t port = socket->family == AF_UNIX ? 0 : socket->local_port;
    if (count_lookup(roll, socket->family, port) && !roll->is_dumping)
        roll->is_dumping = sockdiag_begin_dump(diag, socket->family, port);
    return report;
}

void roll_read_dump(struct roll *roll, struct sockdiag *diag)
{
    roll->is_dumping = sockdiag_read_dump(diag, note_fine, roll);
}
