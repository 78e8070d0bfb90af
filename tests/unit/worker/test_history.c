/* The feed's corners that a test through sockets cannot steer into. */
#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"
#include "worker/history/partial_events.h"

#include <stdlib.h>

#define LIMIT 1024

struct scene {
    struct rig rig;
    struct subscription *subscriptions[RIG_OWNERS];
    uint32_t count;
    struct buffer out, values;
    struct fill fill; /* the last one */
};

static int set_up(void **state, bool clustered)
{
    struct scene *scene = calloc(1, sizeof *scene);
    if (scene)
        rig_open(&scene->rig, clustered);
    *state = scene;
    return scene ? 0 : -1;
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
    struct scene *scene = *state;
    while (scene->count > 0)
        subscription_close(scene->rig.log_tail, scene->subscriptions[--scene->count]);
    rig_close(&scene->rig);
    buffer_free(&scene->out);
    buffer_free(&scene->values);
    free(scene);
    return 0;
}

static uint32_t subscribe(struct scene *scene, const char *selector,
                          struct subscribe_options subscribe_options)
{
    struct text selectors[] = {text_from(selector)};
    subscribe_options.selectors = selectors;
    subscribe_options.selector_count = 1;
    subscribe_options.control = true;
    scene->subscriptions[scene->count] = subscription_open(scene->rig.log_tail, &subscribe_options,
                                                           scene->count, TEXT("s"), 0, &scene->out);
    assert_non_null(scene->subscriptions[scene->count]);
    return scene->count++;
}

static void fill_once(struct scene *scene, uint32_t owner)
{
    subscription_fill(scene->rig.log_tail, scene->subscriptions[owner], LIMIT, &scene->out,
                      &scene->fill);
}

/* Fills while there is more, and gives the data of all that came, each followed by a space. */
static struct text drain(struct scene *scene, uint32_t owner)
{
    buffer_clear(&scene->out);
    buffer_clear(&scene->values);
    do
        fill_once(scene, owner);
    while (scene->fill.more);
    struct text line;
    for (struct text rest = buffer_text(&scene->out); text_split(&rest, '\n', &line);) {
        if (text_starts_with(line, TEXT("data: ")))
            buffer_printf(&scene->values, "%.*s ", (int)line.length - 6, line.bytes + 6);
    }
    return buffer_text(&scene->values);
}

static void publish(struct scene *scene, const char *topics, const char *data)
{
    rig_publish(&scene->rig, text_from(topics), text_from(data));
}

static void publish_sized(struct scene *scene, const char *topic, size_t size)
{
    char *data = calloc(1, size + 1);
    assert_non_null(data);
    publish(scene, topic, memset(data, 'x', size));
    free(data);
}

static void a_burst_wakes_its_subscribers_once_and_nobody_else(void **state)
{
    struct scene *scene = *state;
    const char *selectors[] = {"x/y", "x/*", "*", "x/z", "1/2/3/4/5/6/7/8/9/*"};
    for (size_t i = 0; i < COUNT_OF(selectors); i++)
        drain(scene, subscribe(scene, selectors[i], (struct subscribe_options){0}));
    for (int i = 0; i < 3; i++) {
        publish(scene, "x/y\n1/2/3/4/5/6/7/8/near/miss", "e");
        rig_catch_up(&scene->rig);
    }
    test_log_append(&scene->rig.log, (struct record){.kind = RECORD_MARK, .time_us = 4},
                    TEXT_ABSENT, TEXT_ABSENT);
    rig_catch_up(&scene->rig);
    for (uint32_t owner = 0; owner < scene->count; owner++) {
        assert_int_equal(scene->rig.wakes[owner], owner < 3);
        assert_int_equal(subscription_behind(scene->rig.log_tail, scene->subscriptions[owner]),
                         owner < 3 ? 3 : 0);
        assert_text_equal(drain(scene, owner), owner < 3 ? TEXT("e e e ") : TEXT(""));
        assert_int_equal(scene->fill.live_time_us, owner < 3);
    }
}

static void a_sleeper_gets_no_gap_when_the_log_forgets_which_topics_it_evicted(void **state)
{
    struct scene *scene = *state;
    uint32_t sleeper = subscribe(scene, "quiet", (struct subscribe_options){0});
    drain(scene, sleeper);
    struct log_loss loss;
    for (unsigned topic = 0; !log_reader_loss(scene->rig.reader, TEXT("quiet"), 0, &loss);) {
        buffer_clear(&scene->values);
        for (int i = 0; i < 100; i++)
            buffer_printf(&scene->values, "%s%u/1/2/3/4/5/6/7/8", i ? "\n" : "", topic++);
        rig_publish(&scene->rig, buffer_text(&scene->values), TEXT(""));
        rig_catch_up(&scene->rig);
        rig_evict(&scene->rig, 0, scene->rig.last);
    }
    publish(scene, "quiet", "news");
    rig_catch_up(&scene->rig);
    assert_text_equal(drain(scene, sleeper), TEXT("news "));
    assert_text_equal(
        drain(scene, subscribe(scene, "quiet", (struct subscribe_options){.replay = REPLAY_ALL})),
        TEXT("{\"reason\":\"evicted\",\"certain\":false} news "));
}

static void a_ping_has_no_id_while_an_event_waits(void **state)
{
    struct scene *scene = *state;
    uint32_t plain = subscribe(scene, "x", (struct subscribe_options){0});
    uint32_t pinged = subscribe(scene, "x", (struct subscribe_options){.ping_events = true});
    drain(scene, plain);
    drain(scene, pinged);
    publish(scene, "other", "");
    publish(scene, "x", "");
    rig_catch_up(&scene->rig);
    subscription_heartbeat(scene->rig.log_tail, scene->subscriptions[plain], &scene->out);
    subscription_heartbeat(scene->rig.log_tail, scene->subscriptions[pinged], &scene->out);
    assert_text_equal(buffer_text(&scene->out), TEXT(":\nevent: broker.ping\ndata: {}\n\n"));
}

static void latest_waits_for_an_index_that_lags(void **state)
{
    struct scene *scene = *state;
    publish(scene, "m/a", "stale");
    publish(scene, "m/b", "b");
    publish(scene, "m/a", "a");
    assert_int_equal(log_tail_poll(scene->rig.log_tail, 1), LOG_TAIL_MORE);
    uint32_t owner = subscribe(scene, "m/*", (struct subscribe_options){.replay = REPLAY_LATEST});
    assert_text_equal(drain(scene, owner), TEXT(""));
    publish(scene, "m/b", "live");
    rig_catch_up(&scene->rig);
    assert_int_equal(scene->rig.wakes[owner], 1);
    assert_text_equal(drain(scene, owner), TEXT("b a live "));
}

static uint32_t subscribe_at(struct scene *scene, uint64_t number)
{
    char id[EVENT_ID_BYTES];
    size_t length = event_id_format((struct event_id){FIRST_CLUSTER_EPOCH, number}, id);
    return subscribe(scene, "x", (struct subscribe_options){.cursor = {id, length}});
}

static void a_cursor_ahead_of_the_node_waits_until_the_log_is_complete(void **state)
{
    struct scene *scene = *state;
    publish(scene, "x", "1");
    uint32_t far = subscribe_at(scene, 1000);
    uint32_t near = subscribe_at(scene, 2);
    assert_text_equal(drain(scene, far), TEXT(""));
    assert_text_equal(drain(scene, near), TEXT(""));
    publish(scene, "x", "2");
    publish(scene, "x", "3");
    rig_catch_up(&scene->rig);
    log_tail_tick(scene->rig.log_tail, 100);
    assert_true(scene->rig.wakes[near] == 1 && scene->rig.wakes[far] == 0);
    assert_text_equal(drain(scene, near), TEXT("3 "));
    log_tail_tick(scene->rig.log_tail, 5000);
    assert_int_equal(scene->rig.wakes[far], 0);
    log_writer_note_complete(scene->rig.log.writer, 5000);
    log_tail_tick(scene->rig.log_tail, 5000);
    assert_int_equal(scene->rig.wakes[far], 1);
    assert_text_equal(drain(scene, far),
                      TEXT("{\"reason\":\"unknown_cursor\",\"certain\":false} 2 3 "));
}

static void a_topic_that_finishes_as_a_stream_opens_still_sends_its_end(void **state)
{
    struct scene *scene = *state;
    publish(scene, "x", "old");
    rig_catch_up(&scene->rig);
    uint32_t early = subscribe(scene, "x", (struct subscribe_options){0});
    rig_finish(&scene->rig, TEXT("x"));
    uint32_t live = subscribe(scene, "x", (struct subscribe_options){0});
    uint32_t lost = subscribe(scene, "x", (struct subscribe_options){.cursor = TEXT("junk")});
    uint32_t ahead = subscribe_at(scene, 1000);
    for (uint32_t owner = 0; owner < scene->count; owner++)
        drain(scene, owner);
    rig_catch_up(&scene->rig);
    log_writer_note_complete(scene->rig.log.writer, 5000);
    log_tail_tick(scene->rig.log_tail, 5000);

    const uint32_t owners[] = {early, live, lost, ahead};
    for (size_t i = 0; i < COUNT_OF(owners); i++) {
        struct text values = drain(scene, owners[i]);
        if (owners[i] == ahead)
            assert_text_equal(values,
                              TEXT("{\"reason\":\"unknown_cursor\",\"certain\":false} end "));
        else
            assert_text_equal(values, TEXT("end "));
        assert_true(scene->fill.finished);
    }
}

static void evicted_split_events_share_one_copy_within_the_budget(void **state)
{
    struct scene *scene = *state;
    const char *topics[] = {"x", "x", "x", "y", "z"};
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        subscribe(scene, topics[i], (struct subscribe_options){0});
    for (size_t i = 2; i < COUNT_OF(topics); i++)
        publish_sized(scene, topics[i], SPLIT_BUDGET_BYTES / 3);
    rig_catch_up(&scene->rig);
    for (uint32_t owner = 0; owner < scene->count; owner++) {
        fill_once(scene, owner);
        assert_true(subscription_is_split(scene->subscriptions[owner]));
    }
    rig_evict(&scene->rig, 0, scene->rig.last);
    for (uint32_t owner = 0; owner < scene->count; owner++) {
        drain(scene, owner);
        assert_int_equal(scene->fill.failed, owner == 4);
        assert_int_equal(scene->out.length > SPLIT_BUDGET_BYTES / 3 - LIMIT, owner != 4);
    }
}

int main(void)
{
#define TEST(name, set_up) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_burst_wakes_its_subscribers_once_and_nobody_else, set_up_alone),
        TEST(a_sleeper_gets_no_gap_when_the_log_forgets_which_topics_it_evicted, set_up_alone),
        TEST(a_ping_has_no_id_while_an_event_waits, set_up_alone),
        TEST(latest_waits_for_an_index_that_lags, set_up_alone),
        TEST(a_cursor_ahead_of_the_node_waits_until_the_log_is_complete, set_up_in_cluster),
        TEST(a_topic_that_finishes_as_a_stream_opens_still_sends_its_end, set_up_in_cluster),
        TEST(evicted_split_events_share_one_copy_within_the_budget, set_up_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
