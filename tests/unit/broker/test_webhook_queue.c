/* Compaction of the webhooks' file: its work in each turn, and the changes between its slices. */
#include "base/util/clock.h"
#include "broker/log/state_file.h"
#include "broker/presence/webhook_queue.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <fcntl.h>
#include <unistd.h>

#define INFO_BYTES 4000
#define TOPICS 100
#define MEMBERS 1000 /* about half are present at a time, which is enough for several slices */
#define MAX_WEBHOOKS 20000
#define DEADLINE_MS 20000

static struct {
    struct test_log log;
    struct event_base *base;
    struct roster *roster;
    struct webhook_queue *queue;
    int folder;
    bool is_saved, is_member[MEMBERS];
    /* The model's webhooks, by the time that each was given: the number of those before it. */
    bool is_waiting[MAX_WEBHOOKS];
    uint64_t added, seed;
} rig;

static void on_saved(void *context)
{
    (void)context;
    rig.is_saved = true;
}

static void start(void)
{
    struct error error;
    rig.roster = roster_new(rig.base, &(struct roster_hooks){0});
    assert_non_null(rig.roster);
    roster_hold(rig.roster, true);
    rig.queue = webhook_queue_open(rig.base, rig.folder, rig.roster,
                                   (struct callback){on_saved, NULL}, &error);
    assert_non_null(rig.queue);
}

static void stop(void)
{
    webhook_queue_close(rig.queue);
    roster_free(rig.roster);
}

static void join_or_leave(void)
{
    static const char info[INFO_BYTES];
    char topic[DECIMAL_BYTES], subject[DECIMAL_BYTES];
    uint32_t number = random_below(&rig.seed, MEMBERS);
    bool joins = rig.is_member[number] = !rig.is_member[number];
    const struct webhook webhook = {
        .time_ms = rig.added,
        .type = joins ? WEBHOOK_JOIN : WEBHOOK_LEAVE,
        .member = {text_decimal(number % TOPICS, topic),
                   text_decimal(number, subject),
                   {info, sizeof info},
                   0},
    };
    (joins ? roster_restore : roster_unrestore)(rig.roster, &webhook.member);
    assert_true(rig.added < MAX_WEBHOOKS);
    rig.is_waiting[rig.added++] = true;
    assert_int_equal(webhook_queue_add(rig.queue, &webhook), 0);
}

static void deliver(size_t lane)
{
    const struct webhook *first = webhook_queue_first(rig.queue, lane);
    if (!first)
        return;
    assert_true(rig.is_waiting[first->time_ms]);
    rig.is_waiting[first->time_ms] = false;
    webhook_queue_remove_first(rig.queue, lane);
}

static bool check_member(void *count, const struct presence_member *member)
{
    uint64_t number;
    assert_true(text_to_u64(member->subject, &number) && rig.is_member[number]);
    ++*(size_t *)count;
    return true;
}

static void assert_members_are_the_models(void)
{
    size_t count = 0, expected = 0;
    roster_start_scan(rig.roster);
    assert_true(roster_scan(rig.roster, check_member, &count));
    for (size_t i = 0; i < MEMBERS; i++)
        expected += rig.is_member[i];
    assert_int_equal(count, expected);
}

static void deliver_all_in_order(void)
{
    for (size_t lane = 0; lane < WEBHOOK_LANES; lane++) {
        uint64_t least = 0;
        for (const struct webhook *first; (first = webhook_queue_first(rig.queue, lane));) {
            assert_true(first->time_ms >= least && webhook_queue_first_is_saved(rig.queue, lane));
            least = first->time_ms + 1;
            deliver(lane);
        }
    }
    for (size_t i = 0; i < rig.added; i++)
        assert_false(rig.is_waiting[i]);
}

/* Returns the number of turns that it took. The first save after a start is a compaction. */
static size_t compact_while_changing(void)
{
    size_t turns = 0;
    uint64_t end_ms = clock_monotonic_ms() + DEADLINE_MS;
    rig.is_saved = false;
    webhook_queue_save(rig.queue, DEADLINE_MS);
    for (; !rig.is_saved && turns < 200; turns++) {
        assert_true(clock_monotonic_ms() < end_ms);
        for (int i = 0; i < 20; i++) {
            join_or_leave();
            deliver(random_below(&rig.seed, WEBHOOK_LANES));
        }
        event_base_loop(rig.base, EVLOOP_ONCE);
    }
    assert_true(rig.is_saved);
    return turns;
}

static void a_compaction_in_slices_misses_no_change(void **unused)
{
    (void)unused;
    rig.seed = first_seed();
    test_log_prepare(&rig.log);
    rig.folder = open(rig.log.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    rig.base = event_base_new();
    start();
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < MEMBERS; i++)
            join_or_leave();
        assert_true(compact_while_changing() >= MEMBERS * INFO_BYTES / STATE_FILE_SLICE_BYTES / 4);
        stop();
        start();
        assert_members_are_the_models();
        deliver_all_in_order();
    }
    stop();
    event_base_free(rig.base);
    close(rig.folder);
    test_log_remove(&rig.log);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compaction_in_slices_misses_no_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
