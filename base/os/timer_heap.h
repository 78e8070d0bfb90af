/* Many timers that share one libevent timer. A libevent event takes 128 bytes and a timer here
 * takes 20, which matters when every stream has one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct event_base;
struct timer_heap;

/* Embed this in the object that needs the timer. A zeroed timer is not set. */
struct timer {
    uint32_t index; /* the index in the heap, from 1; 0 if the timer is not set */
};

/* Called from the event loop when a timer is due. The timer is no longer set. */
typedef void timer_fired(struct timer *timer, void *context);

struct timer_heap *timer_heap_new(struct event_base *base, timer_fired *fired, void *context);
void timer_heap_free(struct timer_heap *timers);

/* Makes room for `count` timers in total, so that setting one cannot fail. Returns false if memory
 * ran out. */
bool timer_heap_reserve(struct timer_heap *timers, size_t count);

/* Sets or moves a timer to a monotonic time. */
void timer_heap_set(struct timer_heap *timers, struct timer *timer, uint64_t due_ms);
/* Like timer_heap_set, but only ever moves a timer earlier. The owner must check its real deadline
 * when the timer fires. */
void timer_heap_set_no_later_than(struct timer_heap *timers, struct timer *timer, uint64_t due_ms);
/* Does nothing if the timer is not set. */
void timer_heap_cancel(struct timer_heap *timers, struct timer *timer);
