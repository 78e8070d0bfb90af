/* Sets a libevent timer in milliseconds. For a large number of timers, see timer_heap.h. */
#pragma once

#include "base/util/clock.h"

#include <event2/event.h>
#include <stdbool.h>

/* Makes `timer` fire after `ms`, or every `ms` if it is persistent. Returns false if memory ran
 * out. */
static inline bool loop_set_timer(struct event *timer, uint64_t ms)
{
    struct timeval delay = clock_timeval(ms);
    return event_add(timer, &delay) == 0;
}
