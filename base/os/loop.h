/* Setting a libevent timer in milliseconds. For a deadline on each of many things, see timers.h. */
#pragma once

#include "base/util/clock.h"

#include <event2/event.h>
#include <stdbool.h>

/* Makes `timer` fire after `ms`, or every `ms` if it is persistent. False without memory. */
static inline bool loop_set_timer(struct event *timer, uint64_t ms)
{
    struct timeval delay = clock_timeval(ms);
    return event_add(timer, &delay) == 0;
}
