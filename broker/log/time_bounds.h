/* Keeps a record that is stamped in the future from suspending max_age.
 *
 * Eviction goes in order, so one record that never looks old holds up all that follow it. Such a
 * stamp comes from a clock that was later set back, or from another machine. Whenever the log has
 * a stamp that is ahead of the clock, a bound is noted here: "every record up to this position
 * existed at this time". A record's age counts from its stamp or its bound, whichever is earlier.
 */
#pragma once

#include "base/util/binary_codec.h"

#define TIME_BOUNDS 64

/* All zeros is the state of an empty log. */
struct time_bounds {
    uint64_t latest_us; /* no record's age counts from later than this */
    size_t count;
    struct time_bound {
        uint64_t position, time_us; /* both rise from one bound to the next */
    } bounds[TIME_BOUNDS];
};

static inline void time_bounds_add_stamp(struct time_bounds *bounds, uint64_t time_us)
{
    bounds->latest_us = max_u64(bounds->latest_us, time_us);
}

/* True if some record's stamp is ahead of the clock, and has no bound yet. */
bool time_bounds_are_ahead(const struct time_bounds *bounds, uint64_t now_us);
/* Adds a bound for the records up to `position` if time_bounds_are_ahead. */
void time_bounds_check(struct time_bounds *bounds, uint64_t position, uint64_t now_us);
/* The time from which a record's age counts. */
uint64_t time_bounds_apply(const struct time_bounds *bounds, uint64_t position, uint64_t time_us);

void time_bounds_encode(const struct time_bounds *bounds, struct buffer *out);
void time_bounds_decode(struct time_bounds *bounds, struct binary_reader *reader);
