/* Time. Monotonic readings compare across the processes of one machine. */
#pragma once

#include <stdint.h>
#include <sys/time.h>

uint64_t clock_monotonic_ms(void);
uint64_t clock_monotonic_us(void);

/* Since the Unix epoch. */
uint64_t clock_wall_ms(void);
uint64_t clock_wall_us(void);

struct timeval clock_timeval(uint64_t ms);

/* 0 if `then` is later, as a reading from another process may be. */
static inline uint64_t clock_since(uint64_t now, uint64_t then)
{
    return now > then ? now - then : 0;
}
