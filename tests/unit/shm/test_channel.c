/* Tests the channel between processes: large messages, its end, a bad frame, and descriptors. */
#include "shm/ipc/channel.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <sys/eventfd.h>
#include <unistd.h>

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

static void messages_larger_than_the_pipe_arrive_whole_before_eof(void **unused)
{
    (void)unused;
    struct channel_side sides[2];
    struct inbox sent = {0}, received = {0};
    struct event_base *base = event_base_new();
    assert_true(channel_sides_open(&sides[0], &sides[1]));
    struct channel *sender = channel_new(base, sides[0], &handlers, &sent);
    struct channel *receiver = channel_new(base, sides[1], &handlers, &received);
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

static void a_length_over_the_limit_breaks_the_channel_at_once(void **unused)
{
    (void)unused;
    struct channel_side sides[2];
    struct inbox received = {0};
    struct event_base *base = event_base_new();
    assert_true(channel_sides_open(&sides[0], &sides[1]));
    struct channel *receiver = channel_new(base, sides[1], &handlers, &received);
    assert_int_equal(write(sides[0].fds[CHANNEL_OUT], "\xff\xff\xff\xff\x01", 5), 5);
    event_base_dispatch(base);
    assert_true(received.breaks == 1 && received.messages == 0);
    channel_side_close(sides[0]);
    channel_free(receiver);
    event_base_free(base);
}

static void descriptors_arrive_in_the_order_in_which_they_were_sent(void **unused)
{
    (void)unused;
    struct channel_side sides[2];
    int fd;
    assert_true(channel_sides_open(&sides[0], &sides[1]));
    for (unsigned number = 1; number <= 2; number++) {
        fd = eventfd(number, EFD_CLOEXEC);
        assert_true(channel_side_send_descriptors(sides[0], &fd, 1));
        close(fd);
    }
    for (unsigned number = 1; number <= 2; number++) {
        eventfd_t count;
        assert_true(channel_side_receive_descriptors(sides[1], &fd, 1));
        assert_true(eventfd_read(fd, &count) == 0 && count == number);
        close(fd);
    }
    assert_false(channel_side_receive_descriptors(sides[1], &fd, 1));
    channel_side_close(sides[0]);
    channel_side_close(sides[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(messages_larger_than_the_pipe_arrive_whole_before_eof),
        cmocka_unit_test(a_length_over_the_limit_breaks_the_channel_at_once),
        cmocka_unit_test(descriptors_arrive_in_the_order_in_which_they_were_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
