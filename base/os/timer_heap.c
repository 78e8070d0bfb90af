/* A binary min-heap of deadlines, with one libevent timer set for the earliest. */
#include "base/os/timer_heap.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/text.h"

#include <assert.h>
#include <event2/event.h>
#include <stdlib.h>

/* At most this many timers fire in one turn of the event loop, so that sockets are still served. */
#define FIRED_PER_TURN 256

struct entry {
    uint64_t due_ms;
    struct timer *timer;
};

struct timer_heap {
    struct entry *heap; /* a binary min-heap, from index 1 */
    size_t count, capacity;
    struct event *event;
    uint64_t event_due_ms; /* UINT64_MAX while the event is not pending; 0 while it runs */
    timer_fired *fired;
    void *context;
};

static void put(struct timer_heap *timers, size_t index, struct entry entry)
{
    timers->heap[index] = entry;
    entry.timer->index = (uint32_t)index;
}

/* Puts `entry` in the empty position `index`, then sifts it up or down to restore the heap
 * order. */
static void sift(struct timer_heap *timers, size_t index, struct entry entry)
{
    const struct entry *heap = timers->heap;
    for (; index > 1 && heap[index / 2].due_ms > entry.due_ms; index /= 2)
        put(timers, index, heap[index / 2]);
    for (size_t child; (child = index * 2) <= timers->count; index = child) {
        if (child < timers->count && heap[child + 1].due_ms < heap[child].due_ms)
            child++;
        if (heap[child].due_ms >= entry.due_ms)
            break;
        put(timers, index, heap[child]);
    }
    put(timers, index, entry);
}

static void schedule(struct timer_heap *timers)
{
    if (timers->count == 0 || timers->heap[1].due_ms >= timers->event_due_ms)
        return;
    uint64_t due_ms = timers->heap[1].due_ms;
    uint64_t delay_ms = clock_since(due_ms, clock_monotonic_ms());
    /* If libevent runs out of memory here, setting the next timer tries again. */
    timers->event_due_ms = loop_set_timer(timers->event, delay_ms) ? due_ms : UINT64_MAX;
}

static void on_due(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct timer_heap *timers = context;
    uint64_t now_ms = clock_monotonic_ms();
    timers->event_due_ms = 0;
    for (int i = 0; i < FIRED_PER_TURN && timers->count > 0 && timers->heap[1].due_ms <= now_ms;
         i++) {
        struct timer *timer = timers->heap[1].timer;
        timer_heap_cancel(timers, timer);
        timers->fired(timer, timers->context);
    }
    timers->event_due_ms = UINT64_MAX;
    schedule(timers);
}

struct timer_heap *timer_heap_new(struct event_base *base, timer_fired *fired, void *context)
{
    struct timer_heap *timers = malloc(sizeof *timers);
    if (!timers)
        return NULL;
    *timers = (struct timer_heap){.event = evtimer_new(base, on_due, timers),
                                  .event_due_ms = UINT64_MAX,
                                  .fired = fired,
                                  .context = context};
    if (!timers->event) {
        free(timers);
        return NULL;
    }
    return timers;
}

void timer_heap_free(struct timer_heap *timers)
{
    if (!timers)
        return;
    event_free(timers->event);
    free(timers->heap);
    free(timers);
}

bool timer_heap_reserve(struct timer_heap *timers, size_t count)
{
    if (count <= timers->capacity)
        return true;
    size_t capacity = max_u64(count * 2, 64);
    struct entry *heap = reallocarray(timers->heap, capacity + 1, sizeof *heap);
    if (!heap)
        return false;
    timers->heap = heap;
    timers->capacity = capacity;
    return true;
}

void timer_heap_set(struct timer_heap *timers, struct timer *timer, uint64_t due_ms)
{
    assert(timer->index != 0 || timers->count < timers->capacity);
    size_t index = timer->index != 0 ? timer->index : ++timers->count;
    sift(timers, index, (struct entry){due_ms, timer});
    schedule(timers);
}

void timer_heap_set_no_later_than(struct timer_heap *timers, struct timer *timer, uint64_t due_ms)
{
    if (timer->index == 0 || due_ms < timers->heap[timer->index].due_ms)
        timer_heap_set(timers, timer, due_ms);
}

void timer_heap_cancel(struct timer_heap *timers, struct timer *timer)
{
    size_t index = timer->index;
    if (index == 0)
        return;
    timer->index = 0;
    struct entry last = timers->heap[timers->count--];
    if (index <= timers->count)
        sift(timers, index, last);
}
