/* Tests how `why` decides whether a stream was open when an event was published. */
#include "admin/diagnosis/delivery.h"
#include "tests/unit/support/unit.h"

#define EVENT_POSITION 10
#define EVENT_MS 5000
#define STILL_OPEN 0

/* Judges an event on "news" for a stream that has been sent nothing. */
static enum delivery judge(struct text selector, uint64_t opened_position, uint64_t ended_wall_ms)
{
    struct stream_info info = {
        .stream = {.selectors = selector,
                   .was_served = true,
                   .identity.opened_position = opened_position,
                   .last_position = opened_position},
    };
    struct event_facts event = {
        .position = EVENT_POSITION, .is_retained = true, .time_ms = EVENT_MS};
    buffer_append_text(&event.topics, TEXT("news"));
    enum delivery delivery = delivery_judge(
        &(struct delivery_stream){.info = &info, .ended_wall_ms = ended_wall_ms}, &event);
    buffer_free(&event.topics);
    return delivery;
}

static void a_stream_counts_as_open_for_a_millisecond_after_its_recorded_end(void **state)
{
    (void)state;
    const uint64_t opened = EVENT_POSITION - 1;
    const uint64_t ends[] = {STILL_OPEN, EVENT_MS + 1, EVENT_MS, EVENT_MS - 1};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        assert_int_equal(judge(TEXT("news"), opened, ends[i]), DELIVERY_BEHIND);
        assert_int_equal(judge(TEXT("other"), opened, ends[i]), DELIVERY_OTHER_TOPICS);
    }
    assert_int_equal(judge(TEXT("news"), opened, EVENT_MS - 2), DELIVERY_CLOSED_BEFORE);
    assert_int_equal(judge(TEXT("other"), opened, EVENT_MS - 2), DELIVERY_UNRELATED);
}

static void a_stream_that_opened_at_the_events_position_was_not_open_for_it(void **state)
{
    (void)state;
    assert_int_equal(judge(TEXT("news"), EVENT_POSITION, STILL_OPEN), DELIVERY_STARTED_AFTER);
    assert_int_equal(judge(TEXT("other"), EVENT_POSITION, STILL_OPEN), DELIVERY_UNRELATED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stream_counts_as_open_for_a_millisecond_after_its_recorded_end),
        cmocka_unit_test(a_stream_that_opened_at_the_events_position_was_not_open_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
