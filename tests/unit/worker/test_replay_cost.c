/* Counts the reads that large replays make, in each batch and in all, while the history evicts. */
#include "tests/unit/support/counted_reads.h"
#include "worker/api/events/encoder.h"

#include <stdio.h>

#define WORK 1024
#define TOPICS 5000

struct totals {
    uint64_t reads, events, gaps;
};

static struct history_fixture fixture;
static uint64_t evicted;

static void publish_on(const char *prefix, uint64_t number)
{
    char topic[64];
    (void)snprintf(topic, sizeof topic, "%s%u", prefix, (unsigned)number);
    history_fixture_publish(&fixture, text_from(topic), TEXT("value"));
}

static void fill(const char *prefix, uint64_t topics, uint64_t events)
{
    history_fixture_open(&fixture, false);
    counted_reads.fixture = &fixture;
    for (uint64_t i = 0; i < events; i++)
        publish_on(prefix, i % topics);
    history_fixture_evict(&fixture, history_fixture_class(text_from(prefix)), evicted = 100);
    history_fixture_maintain(&fixture);
    history_fixture_catch_up(&fixture);
}

/* Reads until the subscription has caught up. Before each batch, `churn` events are published on
 * other topics, and as many of the class's oldest are evicted. */
static struct totals replay(const char *selector, struct subscribe_options options, unsigned churn)
{
    struct text selectors[] = {text_from(selector)};
    options.selectors = selectors;
    options.selector_count = 1;
    options.encoder = events_encoder((struct events_format){.control = true});
    struct buffer out = {0};
    struct subscription *subscription = history_fixture_subscribe(&fixture, &options, 0, &out);
    struct totals totals = {0};
    for (struct batch batch = {.more = true}; batch.more;) {
        for (unsigned i = 0; i < churn; i++)
            publish_on("other/", i);
        history_fixture_evict(&fixture, history_fixture_class(selectors[0]), evicted += churn);
        history_fixture_catch_up(&fixture);
        buffer_clear(&out);
        counted_reads.count = 0;
        subscription_read_batch(fixture.log_tail, subscription, (struct batch_limits){8192, WORK},
                                &out, &batch);
        assert_false(batch.failed);
        assert_in_range(counted_reads.count, 0, WORK + BATCH_WORK_SLACK);
        totals.reads += counted_reads.count;
        totals.events += batch.events;
        totals.gaps += batch.gaps_evicted;
        assert_in_range(totals.reads, 0, 10 * fixture.last);
    }
    subscription_close(fixture.log_tail, subscription);
    buffer_free(&out);
    return totals;
}

static void latest_costs_two_reads_for_each_topic_however_long_the_history(void **state)
{
    (void)state;
    static const uint64_t sizes[][2] = {{500, 2}, {500, 20}, {TOPICS, 4}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t topics = sizes[i][0];
        fill("p/", topics, topics * sizes[i][1]);
        struct totals totals =
            replay("p/*", (struct subscribe_options){.replay = REPLAY_LATEST}, 5);
        assert_true(totals.events == topics && totals.gaps == 0);
        assert_in_range(totals.reads, topics, 2 * topics + topics / 20 + 300);
        history_fixture_close(&fixture);
    }
}

static void the_last_events_cost_two_reads_each(void **state)
{
    (void)state;
    fill("p/", 100, 10000);
    struct totals totals =
        replay("p/*", (struct subscribe_options){.replay = REPLAY_LAST, .replay_count = 2000}, 5);
    assert_true(totals.events == 2000 && totals.gaps == 0);
    assert_in_range(totals.reads, 2000, 4200);
    history_fixture_close(&fixture);
}

static void a_replay_that_outruns_eviction_has_one_gap(void **state)
{
    (void)state;
    fill("p/", 100, 10000);
    struct totals totals = replay("p/*", (struct subscribe_options){.replay = REPLAY_ALL}, 50);
    assert_true(totals.events == 10000 - 150 && totals.gaps == 1);
    history_fixture_close(&fixture);
}

static void a_replay_that_eviction_outruns_has_a_few_gaps(void **state)
{
    (void)state;
    fill("p/", 100, 20000);
    struct totals totals = replay("p/*", (struct subscribe_options){.replay = REPLAY_ALL}, 300);
    assert_in_range(totals.gaps, 2, 5);
    assert_in_range(totals.events, 3000, 20000);
    history_fixture_close(&fixture);
}

static void kept_events_far_behind_eviction_replay_with_a_few_gaps(void **state)
{
    (void)state;
    fill("a/latest/", TOPICS, TOPICS);
    for (unsigned i = 0; i < 10000; i++)
        publish_on("a/latest/hot/", 0);
    history_fixture_evict(&fixture, history_fixture_class(TEXT("a/latest/")),
                          evicted = TOPICS + 1000);
    struct totals totals =
        replay("a/latest/*", (struct subscribe_options){.replay = REPLAY_ALL}, 20);
    assert_in_range(totals.gaps, 1, 4);
    assert_in_range(totals.events, TOPICS + 8000, TOPICS + 9000);
    totals = replay("a/latest/*", (struct subscribe_options){.replay = REPLAY_LATEST}, 20);
    assert_true(totals.events == TOPICS + 1 && totals.gaps == 0);
    history_fixture_close(&fixture);
}

static void a_replay_does_not_read_what_was_deleted_with_its_wildcard(void **state)
{
    (void)state;
    fill("p/", 100, 10000);
    history_fixture_delete(&fixture, TEXT("p/*"));
    history_fixture_maintain(&fixture);
    publish_on("p/", 1);
    history_fixture_catch_up(&fixture);
    struct totals totals = replay("p/*", (struct subscribe_options){.replay = REPLAY_ALL}, 0);
    assert_true(totals.events == 1 && totals.gaps == 0);
    assert_in_range(totals.reads, 1, 50);
    history_fixture_close(&fixture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(latest_costs_two_reads_for_each_topic_however_long_the_history),
        cmocka_unit_test(the_last_events_cost_two_reads_each),
        cmocka_unit_test(a_replay_that_outruns_eviction_has_one_gap),
        cmocka_unit_test(a_replay_that_eviction_outruns_has_a_few_gaps),
        cmocka_unit_test(kept_events_far_behind_eviction_replay_with_a_few_gaps),
        cmocka_unit_test(a_replay_does_not_read_what_was_deleted_with_its_wildcard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
