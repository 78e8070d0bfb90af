/* One worker's stream table: a sparse, size-sealed memfd. The worker is its only writer (see
 * slab_writer.h); the master reads snapshots, never waits, and trusts nothing in it.
 *
 *   | header: pulse, counters, two rings | slots | text: subjects and selectors |
 *
 * A slot that is FREE again still describes the stream that ended in it, until it is reused. Slots
 * are reused oldest first, and never one of the last SLAB_KEPT_ENDED. */
#pragma once

#include "base/model/stream_state.h"
#include "base/os/address.h"
#include "base/util/buffer.h"

#include <stdatomic.h>

#define SLAB_MAX_SLOTS (1u << 21)
#define SLAB_TEXT_BYTES (1u << 30)
#define SLAB_KEPT_ENDED 1024
#define SLAB_RING_ENTRIES 65536
#define SLAB_TRAIL_STEPS 5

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

/* A slot and its generation: it names one stream, for ever. */
struct stream_handle {
    uint32_t index;
    uint32_t generation;
};

struct slab_histogram {
    uint64_t buckets[HISTOGRAM_BOUNDS + 1]; /* not cumulative */
    uint64_t sum_us;
};

/* Nothing but uint64_t, so that it can be read and summed word by word. `live` is `opened` less
 * the sum of `by_reason`, which keeps the books balanced wherever a worker is killed. */
struct slab_counters {
    uint64_t by_reason[REASON_COUNT]; /* counted on release */
    uint64_t opened;
    uint64_t delivered, bytes, heartbeats;
    uint64_t gaps_evicted, gaps_unknown_cursor;
    uint64_t sheds;
    uint64_t stale_handles;
    struct slab_histogram latency;  /* from publishing to the write, once for each write */
    struct slab_histogram lifetime; /* of completed streams */
    /* Gauges: they die with the worker. */
    uint64_t by_state[STATE_COUNT];
    uint64_t by_protocol[PROTOCOL_COUNT];
    uint64_t connections;
    uint64_t spill_bytes;
};

/* Times are monotonic. The worker stamps this several times within each `stuck_after`. */
struct slab_pulse {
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

/* Times are monotonic. Borrows from the buffer that slab_snapshot was given. */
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
    size_t trail_length;
    struct {
        enum stream_state state;
        uint64_t at_ms;
    } trail[SLAB_TRAIL_STEPS];
};

enum slab_ring {
    RING_OPENED,
    RING_ENDED,
};

struct slab;

/* The master's side. NULL, with errno set, on failure. The descriptor is close-on-exec. */
struct slab *slab_create(void);
int slab_descriptor(const struct slab *slab);
void slab_destroy(struct slab *slab);

void slab_read_pulse(const struct slab *slab, struct slab_pulse *out);
void slab_read_counters(const struct slab *slab, struct slab_counters *out);

/* Slots from here on have never been used. */
uint32_t slab_high_water(const struct slab *slab);

/* One load: for passing over free slots quickly. */
bool slab_is_live(const struct slab *slab, uint32_t index);

/* The first slot at or after `from` whose stream has a `cause`, or UINT32_MAX. It reads one bit a
 * slot, and may name one whose cause has just passed. */
uint32_t slab_next_waiting(const struct slab *slab, uint32_t from);

/* Copies a live or ended slot. False if it was never used, was reused meanwhile, or makes no
 * sense. The subject, the client and the selectors go into `text`, which is cleared first; pass
 * NULL to skip them. They may hold any bytes. */
bool slab_snapshot(const struct slab *slab, uint32_t index, struct stream_snapshot *out,
                   struct buffer *text);

/* How many streams have ever entered the ring. */
uint64_t slab_ring_head(const struct slab *slab, enum slab_ring ring);
/* False if `position` is not yet written, or overwritten. Compare the handle with a snapshot's. */
bool slab_ring_read(const struct slab *slab, enum slab_ring ring, uint64_t position,
                    struct stream_handle *out);

/* An absent text matches everything; `topic` must equal one of the selectors. */
bool snapshot_matches(const struct stream_snapshot *snapshot, struct text topic,
                      struct text subject);

#define STREAM_ID_BYTES 40

/* `serial` is the worker's: the master never gives one twice. */
void stream_id_format(uint64_t serial, struct stream_handle handle, char out[STREAM_ID_BYTES]);
bool stream_id_parse(struct text id, uint64_t *serial, struct stream_handle *handle);
