/* Many deadlines behind one libevent timer. A libevent event costs 128 bytes; a timer here costs
 * 20, which matters when there is one for each stream. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct event_base;
struct timers;

/* Embedded in its owner. All zeros is a timer that is not set. */
struct timer {
    uint32_t place; /* in the heap, from 1 */
};

/* Runs from the loop, with the timer no longer set. */
typedef void timer_fired(struct timer *timer, void *context);

struct timers *timers_new(struct event_base *base, timer_fired *fired, void *context);
void timers_free(struct timers *timers);

/* Makes room for `count` timers in all, so that setting one cannot fail. False without memory. */
bool timers_reserve(struct timers *timers, size_t count);

/* Sets or moves a timer to a monotonic time. */
void timers_set(struct timers *timers, struct timer *timer, uint64_t due_ms);
/* As timers_set, but never postpones: for owners that check the time again when it fires. */
void timers_set_by(struct timers *timers, struct timer *timer, uint64_t due_ms);
/* Harmless if it is not set. */
void timers_cancel(struct timers *timers, struct timer *timer);
