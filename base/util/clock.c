/* Reads the monotonic and the wall clock. */
#include "base/util/clock.h"

#include <stdlib.h>
#include <time.h>

static uint64_t read_us(clockid_t clock)
{
    struct timespec now;
    /* This cannot fail, because every Linux kernel has both clocks. */
    if (clock_gettime(clock, &now) != 0)
        abort();
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

uint64_t clock_monotonic_us(void)
{
    return read_us(CLOCK_MONOTONIC);
}

uint64_t clock_monotonic_ms(void)
{
    return clock_monotonic_us() / 1000;
}

uint64_t clock_wall_us(void)
{
    return read_us(CLOCK_REALTIME);
}

uint64_t clock_wall_ms(void)
{
    return clock_wall_us() / 1000;
}

struct timeval clock_timeval(uint64_t ms)
{
    return (struct timeval){(time_t)(ms / 1000), (suseconds_t)(ms % 1000 * 1000)};
}

uint64_t clock_wall_ms_at(uint64_t monotonic_ms)
{
    /* In microseconds the difference of the clocks hardly varies, so the result is stable. */
    return (clock_wall_us() - clock_monotonic_us() + monotonic_ms * 1000) / 1000;
}
