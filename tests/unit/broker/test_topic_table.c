/* A topic's rate, against a clock that the test sets. */
#include "broker/publish/topic_table.h"
#include "tests/unit/support/unit.h"

#define SECOND_US 1000000ULL
#define START_US (1700000000 * SECOND_US)

static const struct topic *add_event(struct topic_table *topic_table, uint64_t time_us)
{
    struct record record = {
        .kind = RECORD_EVENT, .position = 1, .time_us = time_us, .topics = TEXT("a")};
    assert_true(topic_table_add_record(topic_table, &record));
    return topic_table_find(topic_table, TEXT("a"));
}

static void a_steady_rate_is_accurate_at_any_moment_and_decays(void **state)
{
    (void)state;
    struct topic_table topic_table = {0};
    const struct topic *topic = NULL;
    uint64_t now_us = START_US;
    for (; now_us < START_US + 23 * SECOND_US; now_us += SECOND_US / 100) {
        topic = add_event(&topic_table, now_us);
        if (now_us >= START_US + 5 * SECOND_US)
            assert_float_equal(topic_rate(topic, now_us), 100, 0.5);
    }
    assert_float_equal(topic_rate(topic, now_us + 2 * SECOND_US), 60, 0.5);
    assert_true(topic_rate(topic, now_us + 10 * SECOND_US) == 0);
    topic_table_free(&topic_table);
}

static void a_late_event_counts_and_a_clock_jump_resets_the_rate(void **state)
{
    (void)state;
    struct topic_table topic_table = {0};
    add_event(&topic_table, START_US);
    const struct topic *topic = add_event(&topic_table, START_US - 1);
    assert_float_equal(topic_rate(topic, START_US), 0.4, 0.01);
    add_event(&topic_table, START_US - 3600 * SECOND_US);
    assert_float_equal(topic_rate(topic, START_US - 3600 * SECOND_US), 0.2, 0.01);
    topic_table_free(&topic_table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_rate_is_accurate_at_any_moment_and_decays),
        cmocka_unit_test(a_late_event_counts_and_a_clock_jump_resets_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
