/* Tests that timers fire once and in order after random changes. */
#include "base/os/timer_heap.h"
#include "base/util/list.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>

struct alarm {
    struct timer timer;
    uint64_t due_ms; /* 0 while it is not set */
};

static void on_alarm(struct timer *timer, void *last_ms)
{
    struct alarm *alarm = container_of(timer, struct alarm, timer);
    assert_true(alarm->due_ms >= *(uint64_t *)last_ms);
    *(uint64_t *)last_ms = alarm->due_ms;
    alarm->due_ms = 0;
}

static void timers_fire_once_in_order_however_they_were_moved(void **unused)
{
    (void)unused;
    static struct alarm alarms[1000];
    uint64_t seed = first_seed(), last_ms = 1;
    struct event_base *base = event_base_new();
    struct timer_heap *timers = timer_heap_new(base, on_alarm, &last_ms);
    assert_true(timers && timer_heap_reserve(timers, COUNT_OF(alarms)));
    for (int i = 0; i < 20000; i++) {
        struct alarm *alarm = &alarms[random_below(&seed, COUNT_OF(alarms))];
        /* Every deadline is in the past, so the test never waits. */
        uint64_t due_ms = 1 + random_below(&seed, 500);
        if (i % 3 == 0) {
            timer_heap_cancel(timers, &alarm->timer);
            alarm->due_ms = 0;
        } else if (i % 3 == 1) {
            timer_heap_set(timers, &alarm->timer, alarm->due_ms = due_ms);
        } else {
            timer_heap_set_no_later_than(timers, &alarm->timer, due_ms);
            alarm->due_ms = alarm->due_ms ? min_u64(alarm->due_ms, due_ms) : due_ms;
        }
    }
    event_base_dispatch(base);
    assert_true(last_ms > 1);
    for (size_t i = 0; i < COUNT_OF(alarms); i++)
        assert_int_equal(alarms[i].due_ms, 0);
    timer_heap_free(timers);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_once_in_order_however_they_were_moved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
