/* Many deadlines behind one libevent timer. A libevent event costs 128 bytes; a timer here costs
 * 20, which matters when there is one for each stream. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct event_base;
struct timer_heap;

/* Embedded in its owner. All zeros is a timer that is not set. */
struct timer {
    uint32_t place; /* in the heap, from 1 */
};

/* Runs from the loop, with the timer no longer set. */
typedef void timer_fired(struct timer *timer, void *context);

struct timer_heap *timer_heap_new(struct event_base *base, timer_fired *fired, void *context);
void timer_heap_free(struct timer_heap *timers);

/* Makes room for `count` timers in all, so that setting one cannot fail. False without memory. */
bool timer_heap_reserve(struct timer_heap *timers, size_t count);

/* Sets or moves a timer to a monotonic time. */
void timer_heap_set(struct timer_heap *timers, struct timer *timer, uint64_t due_ms);
/* As timer_heap_set, but never postpones: for owners that check the time again when it fires. */
void timer_heap_set_by(struct timer_heap *timers, struct timer *timer, uint64_t due_ms);
/* Harmless if it is not set. */
void timer_heap_cancel(struct timer_heap *timers, struct timer *timer);
