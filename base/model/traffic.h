/* Measures the rates of the busiest names, out of any number of names, in fixed memory.
 *
 * A name belongs to one small set of entries. A new name replaces the least busy entry of its set,
 * so a flood of names that each occur once does not displace a busy one. A rate is never too high.
 * It is too low only if the name has lately been replaced. */
#pragma once

#include "base/util/binary_codec.h"
#include "base/util/hash_table.h"

#define TRAFFIC_SETS 128
#define TRAFFIC_WAYS 4
#define TRAFFIC_ENTRIES ((size_t)TRAFFIC_SETS * TRAFFIC_WAYS)
#define TRAFFIC_NAME_BYTES 208
/* Rates are measured over about this long. */
#define TRAFFIC_PERIOD_MS 5000

struct traffic_entry {
    uint64_t period;              /* of its last event: the time divided by TRAFFIC_PERIOD_MS */
    uint64_t events[2], bytes[2]; /* in that period, and in the one before */
    uint64_t length;
    char name[TRAFFIC_NAME_BYTES];
};

/* To start, zero it and fill `key` with random bytes. */
struct traffic {
    struct hash_key key;
    size_t last; /* the index of the entry that was used last */
    struct traffic_entry entries[TRAFFIC_ENTRIES];
};

struct traffic_rate {
    struct text name;     /* valid until the next traffic_add */
    double events, bytes; /* per second */
};

/* Counts one event. A name longer than TRAFFIC_NAME_BYTES is cut. */
void traffic_add(struct traffic *traffic, struct text name, uint64_t bytes, uint64_t time_ms);

/* Gives the names that have a rate, with the most events first, and returns their number. */
size_t traffic_busiest(const struct traffic *traffic, uint64_t now_ms,
                       struct traffic_rate out[TRAFFIC_ENTRIES]);

/* These carry the rates through an upgrade; see base/os/handover.h. */
void traffic_save(const struct traffic *traffic, struct buffer *out);
void traffic_restore(struct traffic *traffic, struct binary_reader *in);
