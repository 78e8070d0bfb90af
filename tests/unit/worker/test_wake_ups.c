/* The master's wake plan and a worker's wake filter together, over a real log. */
#include "broker/topics/topic_table.h"
#include "broker/workers/wake_plan.h"
#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"
#include "worker/api/events/encoder.h"

static struct {
    struct history_fixture fixture;
    struct wake_plan plan;
    struct buffer out;
} test;

static void on_committed(void *plan, const struct record *record)
{
    wake_plan_add(plan, record, UINT64_MAX);
}

static int set_up(void **state)
{
    (void)state;
    memset(&test, 0, sizeof test);
    history_fixture_open(&test.fixture, true);
    topic_table_observe_records(test.fixture.table, on_committed, &test.plan);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    history_fixture_close(&test.fixture);
    buffer_free(&test.out);
    return 0;
}

static struct subscription *subscribe(const char *selector, struct subscribe_options options)
{
    struct text text = text_from(selector);
    options.selectors = &text;
    options.selector_count = 1;
    options.encoder = events_encoder((struct events_format){.control = true});
    return history_fixture_subscribe(&test.fixture, &options, 0, &test.out);
}

static bool is_woken(void)
{
    bool wakes = wake_plan_wakes(&test.plan, test.fixture.wake_filter);
    wake_plan_reset(&test.plan);
    return wakes;
}

static bool is_woken_by(const char *topics)
{
    history_fixture_publish(&test.fixture, text_from(topics), TEXT("data"));
    return is_woken();
}

static void an_event_wakes_a_worker_only_while_a_selector_covers_it(void **state)
{
    (void)state;
    static const char *const selectors[] = {"x",   "x/y",   "x/",   "*",
                                            "x/*", "x/y/*", "xy/*", "x/2/3/4/5/6/7/8/9/10/*"};
    static const char *const topics[] = {"x",     "xy",   "x/", "x/y",
                                         "x/y/z", "xy/z", "/x", "x/2/3/4/5/6/7/8/9/10/z"};
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        struct subscription *subscription =
            subscribe(selectors[i], (struct subscribe_options){.reports_deletions = true});
        for (size_t j = 0; j < COUNT_OF(topics); j++)
            assert_int_equal(is_woken_by(topics[j]),
                             selector_covers(text_from(selectors[i]), text_from(topics[j])));
        subscription_close(test.fixture.log_tail, subscription);
    }
    assert_false(is_woken_by("x"));
}

static void any_topic_of_a_batch_wakes_and_so_does_an_end(void **state)
{
    (void)state;
    struct subscription *subscription = subscribe("x", (struct subscribe_options){0});
    assert_true(is_woken_by("y\nx"));
    history_fixture_publish(&test.fixture, TEXT("x"), TEXT("data"));
    assert_true(is_woken_by("y"));
    for (int i = 0; i < WAKE_PLAN_CELLS; i++)
        history_fixture_publish(&test.fixture, TEXT("y"), TEXT("data"));
    assert_true(is_woken_by("x"));
    history_fixture_finish(&test.fixture, TEXT("y"));
    assert_false(is_woken());
    history_fixture_finish(&test.fixture, TEXT("x"));
    assert_true(is_woken());
    subscription_close(test.fixture.log_tail, subscription);
}

static void a_deletion_or_a_change_without_a_record_wakes_every_worker(void **state)
{
    (void)state;
    history_fixture_delete(&test.fixture, TEXT("x/*"));
    assert_true(is_woken());
    assert_false(is_woken_by("x"));
    assert_true(is_woken());
}

static void a_worker_without_subscribers_is_woken_before_it_falls_far_behind(void **state)
{
    (void)state;
    int wakes = 0;
    for (int i = 0; i < 1000; i++)
        wakes += is_woken_by("x");
    assert_in_range(wakes, 3, 4);

    static char large[70000];
    memset(large, 'x', sizeof large);
    history_fixture_publish(&test.fixture, TEXT("x"), (struct text){large, sizeof large});
    assert_true(is_woken());
}

static void a_worker_that_subscribes_just_after_a_commit_does_not_wait(void **state)
{
    (void)state;
    history_fixture_catch_up(&test.fixture);
    assert_true(log_tail_prepare_to_wait(test.fixture.log_tail));
    assert_false(is_woken_by("x"));
    assert_false(log_tail_prepare_to_wait(test.fixture.log_tail));
    history_fixture_catch_up(&test.fixture);
    assert_true(log_tail_prepare_to_wait(test.fixture.log_tail));
}

static void a_cursor_ahead_of_the_node_makes_every_event_wake_its_worker(void **state)
{
    (void)state;
    char id[EVENT_ID_BYTES];
    uint64_t position = history_fixture_publish(&test.fixture, TEXT("y"), TEXT("data"));
    struct event_id ahead = log_writer_id(test.fixture.log.writer, position);
    ahead.number += 100;
    struct subscription *subscription =
        subscribe("x", (struct subscribe_options){.cursor = {id, event_id_format(ahead, id)}});
    subscription_read_batch(test.fixture.log_tail, subscription, (struct batch_limits){1024, 100},
                            &test.out, &(struct batch){0});
    history_fixture_catch_up(&test.fixture);
    assert_true(log_tail_prepare_to_wait(test.fixture.log_tail));
    assert_true(is_woken_by("y"));

    subscription_close(test.fixture.log_tail, subscription);
    history_fixture_catch_up(&test.fixture);
    assert_true(log_tail_prepare_to_wait(test.fixture.log_tail));
    assert_false(is_woken_by("y"));
}

static void a_count_that_has_overflowed_never_stops_matching(void **state)
{
    (void)state;
    struct wake_cell cell = wake_cell_of(TEXT("x"), false);
    for (int i = 0; i < 256; i++)
        wake_filter_add(test.fixture.wake_filter, cell);
    for (int i = 0; i < 256; i++) {
        assert_true(wake_filter_matches(test.fixture.wake_filter, &cell, 1));
        wake_filter_remove(test.fixture.wake_filter, cell);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_event_wakes_a_worker_only_while_a_selector_covers_it),
        TEST(any_topic_of_a_batch_wakes_and_so_does_an_end),
        TEST(a_deletion_or_a_change_without_a_record_wakes_every_worker),
        TEST(a_worker_without_subscribers_is_woken_before_it_falls_far_behind),
        TEST(a_worker_that_subscribes_just_after_a_commit_does_not_wait),
        TEST(a_cursor_ahead_of_the_node_makes_every_event_wake_its_worker),
        TEST(a_count_that_has_overflowed_never_stops_matching),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
