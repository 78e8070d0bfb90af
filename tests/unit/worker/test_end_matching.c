/* Ending, refreshing and reaping the streams of a large worker. The tests count work, not time. The
 * streams are real, and their transports only count what they are sent. */
#include "base/util/clock.h"
#include "tests/unit/worker/worker_fixture.h"
#include "worker/api/events/encoder.h"
#include "worker/stream/end_matching.h"
#include "worker/stream/send.h"
#include "worker/stream/subscribe.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>

#define MOST_STREAMS 200000
/* Enough streams that ending them all takes several turns. */
#define MANY_STREAMS 24576
/* A command may look at this many streams that do not match. The number depends on a random
 * hash key, and is 24 on average. */
#define MOST_MISSES 128
#define UNFINISHED UINT64_MAX

static struct fixture {
    struct history_fixture history;
    struct config config;
    struct worker worker;
    struct stream_table *table;
    struct client {
        struct stream_handle handle;
        bool got_event, is_finished;
    } clients[MOST_STREAMS];
    size_t client_count;
    uint64_t counts[4]; /* the outcome of each command, by its tag */
} test;

static void on_send(void *client, struct text bytes)
{
    if (memmem(bytes.bytes, bytes.length, "payload", strlen("payload")))
        ((struct client *)client)->got_event = true;
}

static void on_abort(void *client)
{
    ((struct client *)client)->is_finished = true;
}

static void on_finish(void *client)
{
    on_abort(client);
    transport_closed(&test.worker, ((struct client *)client)->handle, REASON_NONE);
}

static int set_up(void **state)
{
    (void)state;
    memset(&test, 0, sizeof test);
    test.config.limits.request_timeout_ms = test.config.liveness.heartbeat_ms = 600000;
    test.config.liveness.drain_timeout_ms = 600000;
    test.table = start_worker(&test.worker, &test.config, &test.history);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    streams_release_all(&test.worker);
    stop_worker(&test.worker, test.table, &test.history);
    return 0;
}

/* `subject` and `second_topic` may be NULL. */
static struct client *subscribe(const char *subject, const char *topic, const char *second_topic)
{
    static const struct transport_ops ops = {on_send, on_finish, on_abort, NULL};
    struct client *client = &test.clients[test.client_count++];
    const struct text selectors[] = {text_from(topic), text_from(second_topic)};
    const struct subscriber subscriber = {
        .options = {.selectors = selectors,
                    .selector_count = second_topic ? 2 : 1,
                    .encoder = events_encoder((struct events_format){.control = true})},
        .subject = text_from(subject),
    };
    stream_subscribe(
        &test.worker, &subscriber, &(struct subscriber_connection){0},
        &(struct transport){.ops = &ops, .context = client, .handle = &client->handle});
    return client;
}

static void on_done(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)owner;
    test.counts[tag] = outcome->count;
}

static void end(uint64_t tag, const char *subject, const char *topic, enum end_reason reason)
{
    test.counts[tag] = UNFINISHED;
    const struct stream_filter filter = {.subject = text_from(subject), .topic = text_from(topic)};
    streams_end_matching(&test.worker, &filter, reason, clock_monotonic_ms(),
                         (struct completion){on_done, NULL, tag});
}

static uint64_t streaming(void)
{
    return test.worker.counters->by_state[STATE_STREAMING];
}

static void run_until_idle(void)
{
    struct worker *worker = &test.worker;
    do {
        uint64_t before = streaming();
        log_tail_poll(worker->log_tail, 100);
        streams_continue_ending(worker);
        assert_in_range(before - streaming(), 0, END_WORK_PER_TURN);
        streams_send(worker);
        streams_reap(worker);
    } while (streams_have_work(worker) || streams_need_upkeep(worker));
}

static void assert_cheap(const char *subject, const char *topic, uint64_t matches)
{
    end(0, subject, topic, REASON_CLOSED_BY_ADMIN);
    assert_int_equal(test.counts[0], matches);
    assert_in_range(test.worker.streams->end_work, matches, matches + MOST_MISSES);
    run_until_idle();
}

static void the_work_follows_the_matches(void **state)
{
    (void)state;
    for (int i = 0; i < MOST_STREAMS; i++) {
        char subject[32], topic[32], second_topic[32];
        (void)snprintf(subject, sizeof subject, "user%d", i / 2);
        (void)snprintf(topic, sizeof topic, "inbox/%d", i);
        (void)snprintf(second_topic, sizeof second_topic, "room/%d", i / 3);
        subscribe(subject, topic, second_topic);
    }
    assert_cheap("nobody", NULL, 0);
    assert_cheap(NULL, "nothing", 0);
    assert_cheap("user500", NULL, 2);
    assert_cheap("user500", NULL, 0);
    assert_cheap(NULL, "inbox/7", 1);
    assert_cheap(NULL, "room/1000", 3);
    assert_cheap("user9", "inbox/18", 1);
    assert_true(test.clients[18].is_finished && !test.clients[19].is_finished);
}

static void a_subject_gets_no_event_while_its_revocation_waits_in_the_queue(void **state)
{
    (void)state;
    for (int i = 0; i < MANY_STREAMS; i++)
        subscribe(NULL, "crowd", NULL);
    for (int i = 0; i < MANY_STREAMS; i++)
        subscribe("revoked", "a", NULL);
    struct client *other = subscribe(NULL, "a", NULL);
    end(0, NULL, "crowd", REASON_CLOSED_BY_ADMIN);
    end(1, "revoked", NULL, REASON_REVOKED);
    assert_true(test.counts[0] == UNFINISHED && test.counts[1] == UNFINISHED);

    history_fixture_publish(&test.history, TEXT("a"), TEXT("payload"));
    do {
        log_tail_poll(test.worker.log_tail, 100);
        streams_send(&test.worker);
    } while (!other->got_event);
    for (int turn = 0; turn < 100; turn++)
        streams_send(&test.worker);
    run_until_idle();
    assert_true(test.counts[0] == MANY_STREAMS && test.counts[1] == MANY_STREAMS);
    for (struct client *client = test.clients; client != other; client++)
        assert_true(client->is_finished && !client->got_event);

    struct client *returned = subscribe("revoked", "a", NULL);
    history_fixture_publish(&test.history, TEXT("a"), TEXT("payload"));
    run_until_idle();
    assert_true(returned->got_event && !other->is_finished);
}

static void a_sliced_close_survives_clients_that_leave_and_spares_those_that_come(void **state)
{
    (void)state;
    const char *const topics[] = {"b", NULL};
    for (size_t round = 0; round < COUNT_OF(topics); round++) {
        size_t first = test.client_count;
        for (int i = 0; i < MANY_STREAMS; i++)
            i % 2 ? subscribe("u", "a", "b") : subscribe(NULL, "b", NULL);
        size_t last = test.client_count;
        /* With the turn's work used up, the command gets only a short first slice. */
        test.worker.streams->end_work = END_WORK_PER_TURN;
        end(0, NULL, topics[round], REASON_SHUTDOWN);
        for (uint64_t given_ms = clock_monotonic_ms(); clock_monotonic_ms() == given_ms;)
            continue;
        while (test.counts[0] == UNFINISHED) {
            streams_continue_ending(&test.worker);
            /* Those near the edges of a slice leave, which includes the next one to be visited. */
            for (size_t i = first; i < last; i++)
                if (!test.clients[i].is_finished && (i - first + 100) % END_WORK_PER_TURN < 200)
                    on_finish(&test.clients[i]);
            streams_reap(&test.worker);
            /* The first newcomers reuse the freed slots and links, in other lists. */
            for (int i = 0; i < 1000; i++)
                subscribe("v", "c", "d");
            for (int i = 0; i < 50; i++)
                subscribe(NULL, "b", NULL);
        }
        run_until_idle();
        for (size_t i = first; i < test.client_count; i++)
            assert_int_equal(test.clients[i].is_finished, i < last);
    }
}

static void a_reload_and_the_reaper_work_in_slices(void **state)
{
    (void)state;
    struct worker *worker = &test.worker;
    for (int i = 0; i < MANY_STREAMS; i++)
        subscribe("u", "a", NULL);
    uint64_t key = stream_quota_key(worker->worker_load, STREAM_QUOTA_SUBJECT, TEXT("u"));
    test.config.limits.streams_per_subject = 1;
    streams_reconfigure(worker);
    assert_in_range(stream_quota_total(worker->worker_load, key), 1, MANY_STREAMS / 4);
    while (streams_need_upkeep(worker))
        streams_continue_refresh(worker);
    assert_int_equal(stream_quota_total(worker->worker_load, key), MANY_STREAMS);

    for (int i = 0; i < MANY_STREAMS; i++)
        on_finish(&test.clients[i]);
    streams_reap(worker);
    assert_in_range(MANY_STREAMS - worker->streams->live, 1, MANY_STREAMS / 4);
    run_until_idle();
    assert_int_equal(worker->streams->live, 0);
}

#define WORKER_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WORKER_TEST(the_work_follows_the_matches),
        WORKER_TEST(a_subject_gets_no_event_while_its_revocation_waits_in_the_queue),
        WORKER_TEST(a_sliced_close_survives_clients_that_leave_and_spares_those_that_come),
        WORKER_TEST(a_reload_and_the_reaper_work_in_slices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
