/* Presence on one node, in one process: a master and workers on real channels, checked against a
 * model while streams open and close, watchers read at random, and the master is replaced. */
#include "base/util/clock.h"
#include "broker/presence/presence.h"
#include "shm/ipc/messages.h"
#include "tests/unit/support/unit.h"
#include "worker/presence/stream_presence.h"

#include <event2/event.h>

#define WORKERS 3
#define STREAMS 16 /* in each worker */
#define SUBJECTS 20
#define EVENT_BYTES 128
#define DEADLINE_MS 20000

struct client {
    struct encoder encoder;
    bool is_open, is_woken, has_snapshot;
    uint32_t subject;
    uint32_t members;          /* a bit for each subject that it has been told of */
    unsigned leaves, removals; /* by events, and by snapshots */
};

struct test_worker {
    struct worker worker;
    struct channel *master_end;
    struct client clients[STREAMS];
};

static struct {
    struct event_base *base;
    struct config config;
    struct presence *presence;
    struct test_worker workers[WORKERS];
} world;

static const struct text room = {"room", 4};
static const char letters[] = "abcdefghijklmnopqrstuvwxyz";

static uint32_t bit_of(const struct presence_member *member)
{
    return 1u << (member->subject.bytes[0] - 'a');
}

static void on_snapshot(const struct encoder *encoder, const struct encoder_presence *snapshot,
                        struct buffer *out)
{
    struct client *client = container_of(encoder, struct client, encoder);
    uint32_t members = 0;
    for (size_t i = 0; i < snapshot->listed; i++)
        members |= bit_of(&snapshot->members[i]);
    assert_int_equal(snapshot->count, __builtin_popcount(members));
    client->removals += (client->members & ~members) != 0;
    client->members = members;
    client->has_snapshot = true;
    buffer_printf(out, "%*s", EVENT_BYTES, "");
}

static void on_change(const struct encoder *encoder, bool has_joined,
                      const struct presence_member *member, struct buffer *out)
{
    struct client *client = container_of(encoder, struct client, encoder);
    assert_true(client->has_snapshot);
    assert_int_equal(!(client->members & bit_of(member)), has_joined);
    client->members ^= bit_of(member);
    client->leaves += !has_joined;
    buffer_printf(out, "%*s", EVENT_BYTES, "");
}

static void wake(void *worker, uint32_t stream)
{
    container_of(worker, struct test_worker, worker)->clients[stream].is_woken = true;
}

static bool to_worker(void *context, uint8_t type, struct text body)
{
    struct test_worker *worker = context;
    return type == MESSAGE_PRESENCE && stream_presence_handle_message(&worker->worker, body);
}

static bool to_master(void *context, uint8_t type, struct text body)
{
    const struct test_worker *worker = context;
    return type == MESSAGE_PRESENCE &&
           presence_handle_message(world.presence, worker->worker.serial, body);
}

static void on_broken(void *context, const char *cause)
{
    (void)context;
    fail_msg("%s", cause);
}

static struct channel *find_channel(void *context, uint64_t serial)
{
    (void)context;
    return world.workers[serial].master_end;
}

static void start_master(void)
{
    struct error error;
    const struct presence_options options = {
        .base = world.base, .config = &world.config, .workers = {find_channel, NULL}};
    world.presence = presence_new(&options, &error);
    assert_non_null(world.presence);
}

static void replace_master(void)
{
    presence_free(world.presence);
    start_master();
    for (uint64_t serial = 0; serial < WORKERS; serial++)
        presence_adopt_worker(world.presence, serial);
}

static void toggle(struct test_worker *worker, uint32_t stream, uint32_t subject)
{
    struct client *client = &worker->clients[stream];
    if (client->is_open) {
        stream_presence_close(&worker->worker, stream);
        client->is_open = false;
        return;
    }
    *client = (struct client){.encoder = {.presence = on_snapshot, .presence_change = on_change},
                              .is_open = true,
                              .subject = subject};
    const struct subscribe_options options = {.selectors = &room,
                                              .selector_count = 1,
                                              .watches_presence = true,
                                              .encoder = &client->encoder};
    assert_true(stream_presence_open(&worker->worker, stream, (struct text){letters + subject, 1},
                                     TEXT_ABSENT, &options));
}

/* A client reads only after it has been woken, so a missing wake-up leaves it behind for good. */
static void read_events(struct test_worker *worker, uint32_t stream, size_t count)
{
    struct client *client = &worker->clients[stream];
    struct buffer out = {0};
    if (client->is_open && client->is_woken)
        client->is_woken = stream_presence_read(&worker->worker, stream, count * EVENT_BYTES, &out);
    buffer_free(&out);
}

static void run_turn(size_t worker_count)
{
    for (size_t i = 0; i < worker_count; i++)
        stream_presence_flush(&world.workers[i].worker);
    assert_true(event_base_loop(world.base, EVLOOP_NONBLOCK) >= 0);
}

static bool subtract_streams(void *context, const struct presence_member *member)
{
    ((int *)context)[member->subject.bytes[0] - 'a'] -= (int)member->streams;
    return true;
}

static bool all_agree(void)
{
    int streams[SUBJECTS] = {0};
    uint32_t members = 0;
    for (size_t i = 0; i < (size_t)WORKERS * STREAMS; i++) {
        const struct client *client = &world.workers[i / STREAMS].clients[i % STREAMS];
        streams[client->subject] += client->is_open;
        members |= (uint32_t)client->is_open << client->subject;
    }
    bool agrees = presence_list(world.presence, room, TEXT_ABSENT, subtract_streams, streams) ==
                  (size_t)__builtin_popcount(members);
    for (size_t i = 0; i < SUBJECTS; i++)
        agrees &= streams[i] == 0;
    for (size_t i = 0; i < (size_t)WORKERS * STREAMS; i++) {
        const struct client *client = &world.workers[i / STREAMS].clients[i % STREAMS];
        agrees &= !client->is_open || client->members == members;
    }
    return agrees;
}

static void turn_and_read(size_t worker_count)
{
    run_turn(worker_count);
    for (uint32_t i = 0; i < WORKERS * STREAMS; i++)
        read_events(&world.workers[i / STREAMS], i % STREAMS, 4096);
}

static void settle(void)
{
    uint64_t deadline_ms = clock_monotonic_ms() + DEADLINE_MS;
    do {
        assert_true(clock_monotonic_ms() < deadline_ms);
        turn_and_read(WORKERS);
    } while (!all_agree());
}

static void every_watcher_ends_up_with_the_members(void **state)
{
    (void)state;
    uint64_t seed = first_seed();
    for (int round = 0; round < 8; round++) {
        for (int step = 0; step < 1500; step++) {
            struct test_worker *worker = &world.workers[random_below(&seed, WORKERS)];
            uint32_t stream = random_below(&seed, 1 + (uint32_t)round % 4 * 4);
            uint32_t action = random_below(&seed, 1000);
            if (action < 150)
                toggle(worker, stream, random_below(&seed, SUBJECTS));
            else if (action < 700)
                read_events(worker, stream, 1 + random_below(&seed, 3));
            else if (action < 998)
                run_turn(1 + random_below(&seed, WORKERS));
            else
                replace_master();
        }
        settle();
    }
}

static void a_new_master_waits_for_every_worker_so_that_nobody_seems_to_leave(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < WORKERS; i++)
        toggle(&world.workers[i], 0, i);
    settle();
    replace_master();
    for (int turn = 0; turn < 20; turn++)
        turn_and_read(WORKERS - 1);
    toggle(&world.workers[0], 1, WORKERS);
    settle();
    for (size_t i = 0; i < WORKERS; i++)
        assert_int_equal(world.workers[i].clients[0].leaves + world.workers[i].clients[0].removals,
                         0);
}

static int set_up(void **state)
{
    (void)state;
    memset(&world, 0, sizeof world);
    world.base = event_base_new();
    world.config.presence.topics = (struct config_texts){&room, 1};
    start_master();
    for (size_t i = 0; i < WORKERS; i++) {
        struct test_worker *worker = &world.workers[i];
        struct channel_side sides[2];
        assert_true(channel_sides_open(&sides[0], &sides[1]));
        worker->worker = (struct worker){.base = world.base, .config = &world.config, .serial = i};
        worker->worker.channel = channel_new(
            world.base, sides[0], &(struct channel_handlers){to_worker, on_broken}, worker);
        worker->master_end = channel_new(world.base, sides[1],
                                         &(struct channel_handlers){to_master, on_broken}, worker);
        assert_true(stream_presence_start(&worker->worker, wake));
    }
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    presence_free(world.presence);
    for (struct test_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        for (uint32_t stream = 0; stream < STREAMS; stream++)
            if (worker->clients[stream].is_open)
                toggle(worker, stream, 0);
        stream_presence_stop(&worker->worker);
        channel_free(worker->worker.channel);
        channel_free(worker->master_end);
    }
    event_base_free(world.base);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(every_watcher_ends_up_with_the_members, set_up, tear_down),
        cmocka_unit_test_setup_teardown(
            a_new_master_waits_for_every_worker_so_that_nobody_seems_to_leave, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
