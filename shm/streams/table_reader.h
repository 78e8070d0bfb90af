/* One worker's stream table: a sparse, size-sealed memfd. The worker is its only writer (see
 * slab_writer.h); the master reads snapshots, never waits, and trusts nothing in it.
 *
 *   | header: pulse, counters, two rings | slots | text: subjects and selectors |
 *
 * A slot that is FREE again still describes the stream that ended in it, until it is reused. Slots
 * are reused oldest first, and never one of the last STREAM_TABLE_KEPT_ENDED. */
#pragma once

#include "base/model/stream_handle.h"
#include "base/model/stream_state.h"
#include "base/os/address.h"
#include "base/util/buffer.h"

#include <stdatomic.h>

#define STREAM_TABLE_MAX_SLOTS (1u << 21)
#define STREAM_TABLE_TEXT_BYTES (1u << 30)
#define STREAM_TABLE_KEPT_ENDED 1024
#define STREAM_TABLE_RING_ENTRIES 65536
#define STATE_HISTORY_STEPS 5

/* Upper bounds of the histograms' buckets; one more bucket takes the rest. */
#define LATENCY_BOUNDS_US                                                                      \
    {                                                                                          \
        100, 250, 500, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 1000000, 5000000 \
    }
#define LIFETIME_BOUNDS_US                                                              \
    {                                                                                   \
        100000, 1000000, 5000000, 15000000, 60000000, 300000000, 900000000, 1800000000, \
            3600000000, 7200000000, 14400000000, 43200000000, 86400000000               \
    }
#define HISTOGRAM_BOUNDS 13

struct histogram {
    uint64_t buckets[HISTOGRAM_BOUNDS + 1]; /* not cumulative */
    uint64_t sum_us;
};

/* Nothing but uint64_t, so that it can be read and summed word by word. `live` is `opened` less
 * the sum of `by_reason`, which keeps the books balanced wherever a worker is killed. */
struct stream_counters {
    uint64_t by_reason[REASON_COUNT]; /* counted on release */
    uint64_t opened;
    uint64_t delivered, bytes, heartbeats;
    uint64_t gaps_evicted, gaps_unknown_cursor;
    uint64_t sheds;
    uint64_t stale_handles;
    struct histogram latency;  /* from publishing to the write, once for each write */
    struct histogram lifetime; /* of completed streams */
    /* Gauges: they die with the worker. */
    uint64_t by_state[STATE_COUNT];
    uint64_t by_protocol[PROTOCOL_COUNT];
    uint64_t connections;
    uint64_t unsent_bytes;
};

/* Times are monotonic. The worker stamps this several times within each `stuck_after`. */
struct loop_heartbeat {
    uint64_t tick_ms;     /* when the loop last ran its timer; 0 before the first time */
    uint64_t ticks;       /* how often it has */
    uint64_t followed_ms; /* when it had last read the log to its end */
    uint64_t lag_us;      /* how late the last tick was */
};

/* What the kernel knows a connection by. */
struct socket_identity {
    uint64_t cookie; /* SO_COOKIE; 0 if the kernel cannot be asked about this socket */
    union {
        struct {
            struct ip local_ip, peer_ip;
            uint16_t local_port, peer_port; /* host order */
        };
        uint32_t inode; /* AF_UNIX */
    };
    uint8_t family; /* of the socket: AF_INET6 for an IPv4 peer of an IPv6 listener */
};

/* Fixed when a stream opens. */
struct stream_identity {
    struct socket_identity socket;
    enum stream_protocol protocol;
    bool tls;
    bool forwarded; /* a trusted proxy named the client: */
    struct ip client;
    struct text subject; /* or absent */
};

/* Times are monotonic. Borrows from the buffer that stream_table_snapshot was given. */
struct stream_snapshot {
    struct stream_handle handle;
    struct stream_status status; /* FREE, with a reason, for a stream that has ended */
    struct stream_identity identity;
    struct text selectors; /* joined by LF */
    uint64_t opened_ms;
    uint64_t events, bytes, behind;
    uint64_t deadline_ms; /* by when the worker means to look at it again; 0 once it is ending */

    /* What the worker waits for, and since when nothing has moved: not_reading, h2_window or
     * unacknowledged. Or h2_stream_gone, when its sweep has twice found the stream closed. */
    enum stream_cause cause;
    uint64_t cause_since_ms;

    /* The last transitions, oldest first; at least one. An ended stream's last is COMPLETE. */
    size_t state_history_length;
    struct {
        enum stream_state state;
        uint64_t at_ms;
    } state_history[STATE_HISTORY_STEPS];
};

enum stream_table_ring {
    RING_OPENED,
    RING_ENDED,
};

struct stream_table;

/* The master's side. NULL, with errno set, on failure. The descriptor is close-on-exec. */
struct stream_table *stream_table_create(void);
int stream_table_descriptor(const struct stream_table *stream_table);
void stream_table_destroy(struct stream_table *stream_table);

void stream_table_read_loop_heartbeat(const struct stream_table *stream_table,
                                      struct loop_heartbeat *out);
void stream_table_read_counters(const struct stream_table *stream_table,
                                struct stream_counters *out);

/* Slots from here on have never been used. */
uint32_t stream_table_high_water(const struct stream_table *stream_table);

/* One load: for passing over free slots quickly. */
bool stream_table_is_live(const struct stream_table *stream_table, uint32_t index);

/* The first slot at or after `from` whose stream has a `cause`, or UINT32_MAX. It reads one bit a
 * slot, and may name one whose cause has just passed. */
uint32_t stream_table_next_with_cause(const struct stream_table *stream_table, uint32_t from);

/* Copies a live or ended slot. False if it was never used, was reused meanwhile, or makes no
 * sense. The subject, the client and the selectors go into `text`, which is cleared first; pass
 * NULL to skip them. They may hold any bytes. */
bool stream_table_snapshot(const struct stream_table *stream_table, uint32_t index,
                           struct stream_snapshot *out, struct buffer *text);

/* How many streams have ever entered the ring. */
uint64_t stream_table_ring_count(const struct stream_table *stream_table,
                                 enum stream_table_ring ring);
/* False if `position` is not yet written, or overwritten. Compare the handle with a snapshot's. */
bool stream_table_ring_read(const struct stream_table *stream_table, enum stream_table_ring ring,
                            uint64_t position, struct stream_handle *out);

/* An absent text matches everything; `topic` must equal one of the selectors. */
bool snapshot_matches(const struct stream_snapshot *snapshot, struct text topic,
                      struct text subject);
