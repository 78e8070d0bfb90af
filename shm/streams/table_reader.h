/* The stream table: shared memory in which one worker records the state of each of its streams. It
 * is a sparse memfd whose size is sealed. The worker is the only writer (see table_writer.h). The
 * master reads snapshots, never waits for the worker, and checks everything that it reads.
 *
 *   | loop heartbeat, counters, degradations, refusals, two rings, wake filter | slots | text |
 *
 * The rings list the streams that opened and ended most recently. A slot that is FREE again still
 * describes the stream that ended in it, until it is reused. Slots are reused oldest first, and the
 * last STREAM_TABLE_KEPT_ENDED to be freed are not reused. */
#pragma once

#include "base/model/event_id.h"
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

/* Every field must be a uint64_t, because the struct is read and summed word by word. There is no
 * counter of live streams: that number is `opened` minus the sum of `by_reason`, so the totals
 * agree at whatever point a worker is killed. */
struct stream_counters {
    uint64_t by_reason[REASON_COUNT]; /* ended streams, counted when the slot is released */
    uint64_t opened;
    uint64_t delivered, bytes, heartbeats;
    uint64_t gaps_evicted, gaps_unknown_cursor;
    uint64_t shed_count;       /* subscribers turned away at a limit or during shutdown */
    uint64_t tenant_sheds;     /* those of them that tenants.streams turned away */
    uint64_t stale_handles;    /* lookups of a handle whose stream had already ended */
    struct histogram latency;  /* time from publish to socket write; one sample for each write */
    struct histogram lifetime; /* how long completed streams lasted */
    /* The rest are gauges. They are left out of the totals once the worker has died. */
    uint64_t by_state[STATE_COUNT];
    uint64_t by_protocol[PROTOCOL_COUNT];
    uint64_t connections;
    uint64_t unsent_bytes;
};

/* Shows that a worker's event loop is running. The worker updates it from a timer, several times
 * within each `stuck_after`. Times are monotonic. */
struct loop_heartbeat {
    uint64_t tick_ms;      /* when the timer last fired; 0 before the first time */
    uint64_t ticks;        /* how many times it has fired */
    uint64_t caught_up_ms; /* when the worker last reached the end of the log */
    uint64_t lag_us;       /* how late the last tick was */
};

/* What is needed to look up a connection's socket in the kernel. */
struct socket_identity {
    uint64_t cookie; /* SO_COOKIE; 0 if the kernel cannot be asked about this socket */
    union {
        struct {
            struct ip local_ip, peer_ip;
            uint16_t local_port, peer_port; /* host order */
        };
        uint32_t inode; /* for AF_UNIX */
    };
    uint8_t family; /* the socket's family: AF_INET6 for an IPv4 peer of an IPv6 listener */
};

struct client_address {
    struct ip ip;
    uint16_t port;
};

/* The facts about a stream that are set when it opens and never change. */
struct stream_identity {
    struct socket_identity socket;
    enum stream_protocol protocol;
    bool tls;
    bool forwarded; /* a trusted proxy gave the client's address, which is in `client` */
    struct client_address client;
    struct text subject; /* may be absent */

    uint64_t opened_position;          /* the end of the log when it opened */
    char resumed_from[EVENT_ID_BYTES]; /* the client's cursor, cut to fit; empty for none */
    bool replays;                      /* it asked for events from before it opened */
    bool skips;                        /* its replay is of only some of those */
    bool conflates;
    bool has_patterns; /* some of its selectors are patterns; see base/pattern/topic_pattern.h */
};

/* A copy of one slot. Times are monotonic. The texts point into the buffer that was passed to
 * stream_table_snapshot. */
struct stream_snapshot {
    struct stream_handle handle;
    struct stream_status status; /* FREE, with a reason, for a stream that has ended */
    struct stream_identity identity;
    struct text selectors; /* joined by LF */
    uint64_t opened_ms;
    uint64_t events, bytes, behind;
    bool was_served;        /* false if it was shed */
    uint64_t last_position; /* of the last id that was written to it */
    uint64_t gaps;          /* stops at UINT16_MAX */
    uint64_t gap_position;  /* its gaps stand for losses up to here */
    uint64_t deadline_ms;   /* when the worker will next check the stream; 0 once it is ending */

    /* Why the stream makes no progress, and since when: not_reading, h2_window or unacknowledged.
     * The cause is h2_stream_gone if the worker's periodic check has twice found the HTTP/2 stream
     * closed. */
    enum stream_cause cause;
    uint64_t cause_since_ms;

    /* The latest states, oldest first. There is at least one. An ended stream's last is
     * COMPLETE. */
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

struct degradation_table;
struct refusal_log;
struct stream_table;

/* The master creates the table. Returns NULL, with errno set, on failure. The descriptor is
 * close-on-exec. */
struct stream_table *stream_table_create(void);
/* Takes ownership of the descriptor of a table that an earlier master created. */
struct stream_table *stream_table_adopt(int fd);
int stream_table_descriptor(const struct stream_table *table);
void stream_table_destroy(struct stream_table *table);

void stream_table_read_loop_heartbeat(const struct stream_table *table, struct loop_heartbeat *out);
void stream_table_read_counters(const struct stream_table *table, struct stream_counters *out);
/* For degradation_read. */
const struct degradation_table *stream_table_degradations(const struct stream_table *table);
const struct refusal_log *stream_table_refusals(const struct stream_table *table);
const struct wake_filter *stream_table_wake_filter(const struct stream_table *table);

/* Returns the number of slots that have ever been used. They are the ones with the lowest
 * indexes. */
uint32_t stream_table_high_water(const struct stream_table *table);

/* Reads only the slot's state, so that a scan can skip free slots quickly. */
bool stream_table_is_live(const struct stream_table *table, uint32_t index);

/* Returns the first live slot at or after `from`, or UINT32_MAX. It reads only one bit for each
 * free slot, so it is quick in a table that was once much fuller. */
uint32_t stream_table_next_live(const struct stream_table *table, uint32_t from);

/* Returns the first slot at or after `from` whose stream has a `cause`, or UINT32_MAX. It reads one
 * bit per slot, and may return a slot whose cause has just been cleared. */
uint32_t stream_table_next_with_cause(const struct stream_table *table, uint32_t from);

/* Copies the slot of a live or ended stream. Returns false if the slot was never used, was reused
 * during the copy, or holds invalid values. The subject, the client, the cursor and the selectors
 * are read through `text`, which is cleared first; pass NULL to skip them. They may hold any bytes.
 */
bool stream_table_snapshot(const struct stream_table *table, uint32_t index,
                           struct stream_snapshot *out, struct buffer *text);

/* Returns how many entries have ever been added to the ring. */
uint64_t stream_table_ring_count(const struct stream_table *table, enum stream_table_ring ring);
/* Returns false if the entry at `position` is not written yet or has been overwritten. The slot may
 * have been reused since, so compare the handle with the snapshot's. */
bool stream_table_ring_read(const struct stream_table *table, enum stream_table_ring ring,
                            uint64_t position, struct stream_handle *out);

/* True if the stream has this subject, and a selector equal to `topic`. An absent argument matches
 * every stream. */
bool snapshot_matches(const struct stream_snapshot *snapshot, struct text topic,
                      struct text subject);
