/* The edge cases of subscriptions that a test through sockets cannot bring about. */
#include "base/util/clock.h"
#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"
#include "worker/api/events/encoder.h"
#include "worker/history/partial_events.h"

#include <stdlib.h>

#define LIMIT 1024

struct context {
    struct history_fixture fixture;
    struct subscription *subscriptions[HISTORY_FIXTURE_OWNERS];
    uint32_t count;
    struct buffer out, values;
    struct batch batch; /* the last one */
};

static int set_up(void **state, bool clustered)
{
    struct context *context = calloc(1, sizeof *context);
    if (context)
        history_fixture_open(&context->fixture, clustered);
    *state = context;
    return context ? 0 : -1;
}

static int set_up_alone(void **state)
{
    return set_up(state, false);
}

static int set_up_in_cluster(void **state)
{
    return set_up(state, true);
}

static int tear_down(void **state)
{
    struct context *context = *state;
    while (context->count > 0)
        subscription_close(context->fixture.log_tail, context->subscriptions[--context->count]);
    history_fixture_close(&context->fixture);
    buffer_free(&context->out);
    buffer_free(&context->values);
    free(context);
    return 0;
}

/* Uses the default encoder of /events, unless the options name another. */
static uint32_t subscribe(struct context *context, const char *selector,
                          struct subscribe_options options)
{
    struct text selectors[] = {text_from(selector)};
    options.selectors = selectors;
    options.selector_count = 1;
    if (!options.encoder)
        options.encoder = events_encoder((struct events_format){.control = true});
    context->subscriptions[context->count] =
        history_fixture_subscribe(&context->fixture, &options, context->count, &context->out);
    return context->count++;
}

static void read_one_batch(struct context *context, uint32_t owner)
{
    subscription_read_batch(context->fixture.log_tail, context->subscriptions[owner],
                            (struct batch_limits){LIMIT, 100}, &context->out, &context->batch);
}

/* Reads batches until there are no more. Returns the data of all the events, each followed by a
 * space. */
static struct text read_all(struct context *context, uint32_t owner)
{
    buffer_clear(&context->out);
    buffer_clear(&context->values);
    do
        read_one_batch(context, owner);
    while (context->batch.more);
    struct text line;
    for (struct text rest = buffer_text(&context->out); text_split(&rest, '\n', &line);) {
        if (text_starts_with(line, TEXT("data: ")))
            buffer_printf(&context->values, "%.*s ", (int)line.length - 6, line.bytes + 6);
    }
    return buffer_text(&context->values);
}

static void publish(struct context *context, const char *topics, const char *data)
{
    history_fixture_publish(&context->fixture, text_from(topics), text_from(data));
}

static void publish_sized(struct context *context, const char *topic, size_t size)
{
    char *data = calloc(1, size + 1);
    assert_non_null(data);
    publish(context, topic, memset(data, 'x', size));
    free(data);
}

static void a_burst_wakes_its_subscribers_once_and_nobody_else(void **state)
{
    struct context *context = *state;
    const char *selectors[] = {"x/y", "x/*", "*", "x/z", "1/2/3/4/5/6/7/8/9/*"};
    for (size_t i = 0; i < COUNT_OF(selectors); i++)
        read_all(context, subscribe(context, selectors[i], (struct subscribe_options){0}));
    for (int i = 0; i < 3; i++) {
        publish(context, "x/y\n1/2/3/4/5/6/7/8/near/miss", "e");
        history_fixture_catch_up(&context->fixture);
    }
    test_log_append(&context->fixture.log, (struct record){.kind = RECORD_MARK, .time_us = 4},
                    TEXT_ABSENT, TEXT_ABSENT);
    history_fixture_catch_up(&context->fixture);
    for (uint32_t owner = 0; owner < context->count; owner++) {
        assert_int_equal(context->fixture.wakes[owner], owner < 3);
        assert_int_equal(
            subscription_behind(context->fixture.log_tail, context->subscriptions[owner]),
            owner < 3 ? 3 : 0);
        assert_text_equal(read_all(context, owner), owner < 3 ? TEXT("e e e ") : TEXT(""));
        assert_int_equal(context->batch.live_time_us, owner < 3);
    }
}

static void waking_many_subscribers_is_spread_over_polls(void **state)
{
    struct context *context = *state;
    struct history_fixture *fixture = &context->fixture;
    const struct text selector = TEXT("x");
    const struct subscribe_options options = {
        &selector, 1, .encoder = events_encoder((struct events_format){.control = true})};
    struct subscription *subscriptions[10 * LOG_TAIL_WAKES_PER_UNIT];
    const struct batch_limits limits = {LIMIT, 10};
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++) {
        subscriptions[i] = history_fixture_subscribe(fixture, &options, 0, &context->out);
        subscription_read_batch(fixture->log_tail, subscriptions[i], limits, &context->out,
                                &context->batch);
    }
    publish(context, "x", "news");
    for (unsigned polls = 1; polls <= 4; polls++) {
        assert_int_equal(log_tail_poll(fixture->log_tail, 2), LOG_TAIL_MORE);
        assert_in_range(fixture->wakes[0], polls, polls * 2 * LOG_TAIL_WAKES_PER_UNIT);
        /* A heartbeat must not move a cursor past the event before its wake-up has come. */
        subscription_heartbeat(fixture->log_tail, subscriptions[COUNT_OF(subscriptions) - 1],
                               &context->out);
    }
    history_fixture_catch_up(fixture);
    assert_int_equal(fixture->wakes[0], COUNT_OF(subscriptions));
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++) {
        subscription_read_batch(fixture->log_tail, subscriptions[i], limits, &context->out,
                                &context->batch);
        assert_int_equal(context->batch.events, 1);
        subscription_close(fixture->log_tail, subscriptions[i]);
    }
}

static void a_lagging_node_does_not_send_its_backlog_as_live_events(void **state)
{
    struct context *context = *state;
    struct history_fixture *fixture = &context->fixture;
    fixture->now_ms = 10000;
    uint32_t live = subscribe(context, "x", (struct subscribe_options){0});
    uint32_t replaying = subscribe(context, "x", (struct subscribe_options){.replay = REPLAY_ALL});
    history_fixture_make_lost_range(fixture, 1);
    publish(context, "x", "old");
    history_fixture_catch_up(fixture);
    assert_text_equal(read_all(context, live), TEXT(""));
    assert_text_equal(read_all(context, replaying),
                      TEXT("{\"stream\":\"s\"} {\"reason\":\"evicted\",\"certain\":false} old "));
    struct record record = {.kind = RECORD_EVENT,
                            .time_us = clock_wall_us(),
                            .topics = TEXT("x"),
                            .id = {FIRST_CLUSTER_EPOCH, ++fixture->last}};
    test_log_append(&fixture->log, record, TEXT_ABSENT, TEXT("new"));
    history_fixture_catch_up(fixture);
    assert_text_equal(read_all(context, live), TEXT("new "));

    publish(context, "x", "old");
    history_fixture_catch_up(fixture);
    uint32_t later = subscribe(context, "x", (struct subscribe_options){0});
    publish(context, "x", "old");
    log_writer_note_complete(fixture->log.writer, fixture->now_ms);
    history_fixture_catch_up(fixture);
    publish(context, "x", "skewed");
    history_fixture_catch_up(fixture);
    assert_text_equal(read_all(context, later), TEXT("skewed "));
}

static void a_ping_has_no_id_while_an_event_waits(void **state)
{
    struct context *context = *state;
    uint32_t plain = subscribe(context, "x", (struct subscribe_options){0});
    const struct encoder *pinging =
        events_encoder((struct events_format){.control = true, .ping_events = true});
    uint32_t pinged = subscribe(context, "x", (struct subscribe_options){.encoder = pinging});
    read_all(context, plain);
    read_all(context, pinged);
    publish(context, "other", "");
    publish(context, "x", "");
    history_fixture_catch_up(&context->fixture);
    subscription_heartbeat(context->fixture.log_tail, context->subscriptions[plain], &context->out);
    subscription_heartbeat(context->fixture.log_tail, context->subscriptions[pinged],
                           &context->out);
    assert_text_equal(buffer_text(&context->out), TEXT(":\nevent: broker.ping\ndata: {}\n\n"));
}

static void latest_waits_for_a_log_tail_that_lags(void **state)
{
    struct context *context = *state;
    publish(context, "m/a", "stale");
    publish(context, "m/b", "b");
    publish(context, "m/a", "a");
    assert_int_equal(log_tail_poll(context->fixture.log_tail, 1), LOG_TAIL_MORE);
    uint32_t owner = subscribe(context, "m/*", (struct subscribe_options){.replay = REPLAY_LATEST});
    assert_text_equal(read_all(context, owner), TEXT("{\"stream\":\"s\"} "));
    publish(context, "m/b", "live");
    history_fixture_catch_up(&context->fixture);
    assert_int_equal(context->fixture.wakes[owner], 1);
    assert_text_equal(read_all(context, owner), TEXT("b a live "));
}

static uint32_t subscribe_at(struct context *context, uint64_t number)
{
    char id[EVENT_ID_BYTES];
    size_t length = event_id_format((struct event_id){FIRST_CLUSTER_EPOCH, number}, id);
    return subscribe(context, "x", (struct subscribe_options){.cursor = {id, length}});
}

static void a_cursor_ahead_of_the_node_waits_until_the_log_is_complete(void **state)
{
    struct context *context = *state;
    publish(context, "x", "1");
    uint32_t far = subscribe_at(context, 1000);
    uint32_t near = subscribe_at(context, 2);
    assert_text_equal(read_all(context, far), TEXT(""));
    assert_text_equal(read_all(context, near), TEXT(""));
    publish(context, "x", "2");
    publish(context, "x", "3");
    history_fixture_catch_up(&context->fixture);
    log_tail_tick(context->fixture.log_tail, 100);
    history_fixture_catch_up(&context->fixture);
    assert_true(context->fixture.wakes[near] == 1 && context->fixture.wakes[far] == 0);
    assert_text_equal(read_all(context, near), TEXT("3 "));
    log_tail_tick(context->fixture.log_tail, 5000);
    history_fixture_catch_up(&context->fixture);
    assert_int_equal(context->fixture.wakes[far], 0);
    log_writer_note_complete(context->fixture.log.writer, 5000);
    log_tail_tick(context->fixture.log_tail, 5000);
    history_fixture_catch_up(&context->fixture);
    assert_int_equal(context->fixture.wakes[far], 1);
    assert_text_equal(read_all(context, far),
                      TEXT("{\"reason\":\"unknown_cursor\",\"certain\":false} 2 3 "));
}

static void a_topic_that_finishes_as_a_stream_opens_still_sends_its_end(void **state)
{
    struct context *context = *state;
    publish(context, "x", "old");
    history_fixture_catch_up(&context->fixture);
    uint32_t early = subscribe(context, "x", (struct subscribe_options){0});
    history_fixture_finish(&context->fixture, TEXT("x"));
    uint32_t live = subscribe(context, "x", (struct subscribe_options){0});
    uint32_t lost = subscribe(context, "x", (struct subscribe_options){.cursor = TEXT("junk")});
    uint32_t ahead = subscribe_at(context, 1000);
    for (uint32_t owner = 0; owner < context->count; owner++)
        read_all(context, owner);
    history_fixture_catch_up(&context->fixture);
    log_writer_note_complete(context->fixture.log.writer, 5000);
    log_tail_tick(context->fixture.log_tail, 5000);
    history_fixture_catch_up(&context->fixture);

    const uint32_t owners[] = {early, live, lost, ahead};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        struct text values = read_all(context, owners[i]);
        if (owners[i] == ahead || owners[i] == lost)
            assert_text_equal(values,
                              TEXT("{\"reason\":\"unknown_cursor\",\"certain\":false} end "));
        else
            assert_text_equal(values, TEXT("end "));
        assert_true(context->batch.finished);
    }
}

static void evicted_partial_events_share_one_copy_within_the_budget(void **state)
{
    struct context *context = *state;
    const char *topics[] = {"x", "x", "x", "y", "z"};
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        subscribe(context, topics[i], (struct subscribe_options){0});
    for (size_t i = 2; i < COUNT_OF(topics); i++)
        publish_sized(context, topics[i], PARTIAL_EVENTS_MAX_BYTES / 3);
    history_fixture_catch_up(&context->fixture);
    for (uint32_t owner = 0; owner < context->count; owner++) {
        read_one_batch(context, owner);
        assert_true(subscription_is_mid_event(context->subscriptions[owner]));
    }
    history_fixture_evict(&context->fixture, 0, context->fixture.last);
    for (uint32_t owner = 0; owner < context->count; owner++) {
        read_all(context, owner);
        assert_int_equal(context->batch.failed, owner == 4);
        assert_int_equal(context->out.length > PARTIAL_EVENTS_MAX_BYTES / 3 - LIMIT, owner != 4);
    }
}

int main(void)
{
#define TEST(name, set_up) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_burst_wakes_its_subscribers_once_and_nobody_else, set_up_alone),
        TEST(waking_many_subscribers_is_spread_over_polls, set_up_alone),
        TEST(a_lagging_node_does_not_send_its_backlog_as_live_events, set_up_in_cluster),
        TEST(a_ping_has_no_id_while_an_event_waits, set_up_alone),
        TEST(latest_waits_for_a_log_tail_that_lags, set_up_alone),
        TEST(a_cursor_ahead_of_the_node_waits_until_the_log_is_complete, set_up_in_cluster),
        TEST(a_topic_that_finishes_as_a_stream_opens_still_sends_its_end, set_up_in_cluster),
        TEST(evicted_partial_events_share_one_copy_within_the_budget, set_up_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
