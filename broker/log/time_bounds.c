/* Keeps the bounds on records' times, in a table of fixed size. */
#include "broker/log/time_bounds.h"

/* A stamp may be this far ahead without needing a bound. */
#define TOLERANCE_US 250000

bool time_bounds_are_ahead(const struct time_bounds *bounds, uint64_t now_us)
{
    return bounds->latest_us > now_us + TOLERANCE_US;
}

/* Removes the bound that is closest in time to the next, whose time then applies to its records. */
static void make_room(struct time_bounds *table)
{
    struct time_bound *bounds = table->bounds;
    size_t chosen = 0;
    for (size_t i = 1; i + 1 < table->count; i++)
        if (bounds[i + 1].time_us - bounds[i].time_us <
            bounds[chosen + 1].time_us - bounds[chosen].time_us)
            chosen = i;
    memmove(bounds + chosen, bounds + chosen + 1, (--table->count - chosen) * sizeof *bounds);
}

void time_bounds_check(struct time_bounds *bounds, uint64_t position, uint64_t now_us)
{
    if (!time_bounds_are_ahead(bounds, now_us))
        return;
    /* After the clock is set back, the new bound is tighter than some old ones. */
    while (bounds->count > 0 && bounds->bounds[bounds->count - 1].time_us >= now_us)
        bounds->count--;
    if (bounds->count == TIME_BOUNDS)
        make_room(bounds);
    bounds->bounds[bounds->count++] = (struct time_bound){position, now_us};
    bounds->latest_us = now_us;
}

uint64_t time_bounds_apply(const struct time_bounds *bounds, uint64_t position, uint64_t time_us)
{
    for (size_t i = bounds->count; i > 0 && bounds->bounds[i - 1].position >= position; i--)
        time_us = min_u64(time_us, bounds->bounds[i - 1].time_us);
    return time_us;
}

void time_bounds_encode(const struct time_bounds *bounds, struct buffer *out)
{
    binary_put_u64(out, bounds->latest_us);
    binary_put_u8(out, (uint8_t)bounds->count);
    for (size_t i = 0; i < bounds->count; i++) {
        binary_put_u64(out, bounds->bounds[i].position);
        binary_put_u64(out, bounds->bounds[i].time_us);
    }
}

void time_bounds_decode(struct time_bounds *bounds, struct binary_reader *reader)
{
    bounds->latest_us = binary_get_u64(reader);
    bounds->count = min_u64(binary_get_u8(reader), TIME_BOUNDS);
    for (size_t i = 0; i < bounds->count; i++) {
        bounds->bounds[i].position = binary_get_u64(reader);
        bounds->bounds[i].time_us = binary_get_u64(reader);
    }
}
