/* The small parts that run on an event loop: timers and the channel. */
#include "base/os/timer_heap.h"
#include "base/util/list.h"
#include "shm/ipc/channel.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <sys/socket.h>
#include <unistd.h>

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
    uint64_t seed = 1, last_ms = 1;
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
            timer_heap_set_by(timers, &alarm->timer, due_ms);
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

struct inbox {
    size_t messages;
    int breaks;
};

static size_t length_of(size_t number)
{
    return number * number * 37;
}

static bool on_message(void *context, uint8_t type, struct text body)
{
    struct inbox *inbox = context;
    assert_int_equal(type, inbox->messages);
    assert_int_equal(body.length, length_of(inbox->messages++));
    assert_true(body.length == 0 || body.bytes[body.length - 1] == (char)type);
    return true;
}

static void on_broken(void *inbox, const char *cause)
{
    (void)cause;
    ((struct inbox *)inbox)->breaks++;
}

static const struct channel_handlers handlers = {on_message, on_broken};

static void messages_larger_than_the_socket_arrive_whole_and_then_the_end(void **unused)
{
    (void)unused;
    int ends[2];
    struct inbox sent = {0}, received = {0};
    struct event_base *base = event_base_new();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct channel *sender = channel_new(base, ends[0], &handlers, &sent);
    struct channel *receiver = channel_new(base, ends[1], &handlers, &received);
    for (uint8_t number = 0; number < 100; number++) {
        struct buffer *body = channel_begin(sender, number);
        memset(buffer_reserve(body, length_of(number)), number, length_of(number));
        body->length += length_of(number);
        channel_end(sender);
    }
    while (received.messages < 100)
        event_base_loop(base, EVLOOP_ONCE);
    channel_free(sender);
    event_base_dispatch(base);
    assert_int_equal(received.breaks, 1);
    channel_free(receiver);
    event_base_free(base);
}

static void an_absurd_length_breaks_the_channel_at_once(void **unused)
{
    (void)unused;
    int ends[2];
    struct inbox received = {0};
    struct event_base *base = event_base_new();
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct channel *receiver = channel_new(base, ends[1], &handlers, &received);
    assert_int_equal(write(ends[0], "\xff\xff\xff\xff\x01", 5), 5);
    event_base_dispatch(base);
    assert_true(received.breaks == 1 && received.messages == 0);
    close(ends[0]);
    channel_free(receiver);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_once_in_order_however_they_were_moved),
        cmocka_unit_test(messages_larger_than_the_socket_arrive_whole_and_then_the_end),
        cmocka_unit_test(an_absurd_length_breaks_the_channel_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
