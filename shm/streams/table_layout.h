/* The layout of a stream table in shared memory. Only table_reader.c, table_writer.c and their test
 * include it. The shared memory holds no pointers, because each process maps it elsewhere. */
#pragma once

#include "base/os/degradation.h"
#include "shm/streams/refusal_log.h"
#include "shm/streams/table_reader.h"
#include "shm/streams/wake_filter.h"

/* Use these for a field that the worker may change while the master is reading it. */
#define SHARED_LOAD(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define SHARED_STORE(field, value) __atomic_store_n(&(field), (value), __ATOMIC_RELAXED)

#define IP_HEAD_BYTES 12
#define IP_TAIL_BYTES 4

/* A socket_identity with only the last bytes of each address, which are all that IPv4 needs. */
struct slot_socket {
    uint64_t cookie;
    union {
        struct {
            uint8_t local_tail[IP_TAIL_BYTES], peer_tail[IP_TAIL_BYTES];
        };
        uint32_t inode; /* for AF_UNIX */
    };
    uint16_t local_port, peer_port;
    uint8_t family;
    uint8_t has_heads; /* the slot's entry in `address_heads` has the rest of the addresses */
};

struct address_heads {
    uint8_t local[IP_HEAD_BYTES], peer[IP_HEAD_BYTES];
};

/* One stream's slot. Its packed fields are laid out as follows, with widths in bits:
 *
 *   word:     | generation 32 | unused 16 | reason 8 | state 8 |
 *   steps[]:  | monotonic milliseconds 56 | state 8 |   (0 if unused)
 *   cause:    | monotonic milliseconds 56 | cause 8 |
 *   gaps:     | the position up to which the last gap reaches 48 | count 16 |
 *
 * Its text is a struct client_address if SLOT_FORWARDED is set, then the client's cursor and a
 * NUL if SLOT_RESUMED is set, then the subject, then the selectors joined by LF.
 *
 * To reuse a slot, the writer stores the next generation with FREE and no reason, writes the
 * identity, and then stores OPENING. A reader that sees the same generation before and after its
 * copy therefore has that generation's identity. No lock is needed, so a worker that dies cannot
 * block the master. */
struct stream_slot {
    _Atomic uint64_t word;
    uint64_t events, bytes;
    uint64_t next_position; /* 1 more than the position of the last id; 0 without a subscription */
    uint64_t deadline_ms;
    uint64_t cause;
    uint32_t behind;

    uint32_t text_offset, text_length;
    uint16_t subject_length;
    uint8_t protocol;
    uint8_t flags;
    uint64_t opened_ms, opened_position;
    uint64_t gaps;
    struct slot_socket socket;

    /* The latest states after OPENING, oldest first. */
    uint64_t steps[STATE_HISTORY_STEPS - 1];
};

enum {
    SLOT_TLS = 1,
    SLOT_FORWARDED = 2,
    SLOT_HAS_SUBJECT = 4,
    SLOT_RESUMED = 8,
    SLOT_REPLAYS = 16,
    SLOT_SKIPS = 32,
    SLOT_CONFLATES = 64,
    SLOT_HAS_PATTERNS = 128,
};

struct stream_table_layout {
    struct loop_heartbeat loop_heartbeat;
    struct stream_counters counters;
    struct degradation_table degradations;
    struct refusal_log refusals;
    _Atomic uint32_t high_water;
    struct {
        _Atomic uint64_t head;
        _Atomic uint64_t handles[STREAM_TABLE_RING_ENTRIES]; /* | generation 32 | index 32 | */
    } rings[2];
    struct wake_filter wake_filter;
    /* A bit for each slot. It is set just before the slot becomes live, and cleared just after it
     * is freed. */
    uint64_t may_be_live[STREAM_TABLE_MAX_SLOTS / 64];
    uint64_t has_cause[STREAM_TABLE_MAX_SLOTS / 64]; /* a bit for each live slot that has a cause */
    struct stream_slot slots[STREAM_TABLE_MAX_SLOTS];
    /* Only streams over IPv6 write these, so without any the pages take no memory. */
    struct address_heads address_heads[STREAM_TABLE_MAX_SLOTS];
    char text[STREAM_TABLE_TEXT_BYTES];
};

struct stream_table {
    struct stream_table_layout *layout;
    int fd; /* -1 in a worker */
};

/* The limit on a slot's text. It is enough because the text comes from one request's head. */
#define SLOT_MAX_TEXT_BYTES (2u << 20)

static inline uint64_t word_make(uint32_t generation, struct stream_status status)
{
    return (uint64_t)generation << 32 | (uint64_t)status.reason << 8 | status.state;
}

static inline uint32_t word_generation(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

static inline struct stream_status word_status(uint64_t word)
{
    return (struct stream_status){word & 0xff, word >> 8 & 0xff};
}
