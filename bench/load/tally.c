#include "bench/load/tally.h"

#include "base/util/clock.h"

#include <inttypes.h>
#include <stdio.h>

#define STEPS (1u << TALLY_STEP_BITS)

static size_t bucket_of(uint64_t us)
{
    if (us < STEPS)
        return us;
    unsigned shift = 63 - (unsigned)__builtin_clzll(us) - TALLY_STEP_BITS;
    return (size_t)shift * STEPS + (us >> shift);
}

static uint64_t largest_in(size_t bucket)
{
    if (bucket < STEPS)
        return bucket;
    size_t shift = bucket / STEPS - 1;
    return ((uint64_t)(STEPS + bucket % STEPS + 1) << shift) - 1;
}

void tally_deliver(struct tally *tally, const struct payload *payload)
{
    tally->deliveries++;
    tally->latencies[bucket_of(clock_since(tally->read_us, payload->sent_us))]++;

    uint32_t *arrivals = &tally->arrivals[payload->sequence % TALLY_MAX_IN_FLIGHT];
    if (tally->audience && ++*arrivals == tally->audience) {
        *arrivals = 0;
        tally->fully_delivered++;
    }
}

void tally_track_audience(struct tally *tally, uint64_t audience)
{
    tally->audience = audience;
    tally->fully_delivered = 0;
    memset(tally->arrivals, 0, sizeof tally->arrivals);
}

void tally_report(struct tally *tally)
{
    printf("\"deliveries\":%" PRIu64 ",\"reads\":%" PRIu64 ",\"latencies\":[", tally->deliveries,
           tally->reads);
    const char *separator = "";
    for (size_t bucket = 0; bucket < TALLY_BUCKETS; bucket++) {
        if (tally->latencies[bucket] == 0)
            continue;
        printf("%s[%" PRIu64 ",%" PRIu64 "]", separator, largest_in(bucket),
               tally->latencies[bucket]);
        separator = ",";
    }
    printf("]");

    tally->deliveries = tally->reads = 0;
    memset(tally->latencies, 0, sizeof tally->latencies);
}
