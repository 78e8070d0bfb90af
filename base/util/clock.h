/* Clocks. Monotonic times can be compared between the processes of one machine. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

uint64_t clock_monotonic_ms(void);
uint64_t clock_monotonic_us(void);

/* Wall time is counted from the Unix epoch. */
uint64_t clock_wall_ms(void);
uint64_t clock_wall_us(void);
/* What the wall clock, as it is set now, read at a monotonic time. */
uint64_t clock_wall_ms_at(uint64_t monotonic_ms);

struct timeval clock_timeval(uint64_t ms);

/* Returns `now` minus `then`, or 0 if `then` is later, as a time read by another process can be. */
static inline uint64_t clock_since(uint64_t now, uint64_t then)
{
    return now > then ? now - then : 0;
}
