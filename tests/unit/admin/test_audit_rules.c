/* The audit's rules, on a clock of the test's own. */
#include "admin/streams/findings.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define START_MS 100000
#define STUCK_AFTER_MS 5000

struct scene {
    struct finding finding;
    struct stream_snapshot stream;
    struct socket_report socket;
    struct worker_condition worker;
};

static struct scene healthy_scene(void)
{
    return (struct scene){
        .stream = {.status = {STATE_STREAMING}, .deadline_ms = (uint64_t)10 * START_MS},
        .socket = {.condition = SOCKET_FINE},
        .worker = {.now_ms = START_MS, .stuck_after_ms = STUCK_AFTER_MS, .tick_ms = START_MS},
    };
}

/* Lets time pass in which the worker's loop ticks so often, and then looks. */
static bool sight_after(struct scene *scene, uint64_t ms, uint64_t ticks)
{
    scene->worker.now_ms += ms;
    scene->worker.ticks += ticks;
    if (ticks > 0)
        scene->worker.tick_ms = scene->worker.now_ms;
    verdict_sight_stall(&scene->finding, &scene->socket, scene->worker.now_ms);
    return verdict_sight_leak(&scene->finding, &scene->stream, &scene->socket, &scene->worker);
}

static enum stream_cause cause_in(const struct scene *scene)
{
    return verdict_give(&scene->finding, &scene->stream, &scene->worker).cause;
}

static void assert_leaks_as(struct scene *scene, enum stream_cause cause)
{
    assert_false(sight_after(scene, 0, 1));
    assert_int_equal(cause_in(scene), CAUSE_NONE);
    assert_false(sight_after(scene, 999, 50));
    assert_true(sight_after(scene, 1, 0));
    assert_false(sight_after(scene, 5000, 50));
    assert_int_equal(cause_in(scene), cause);
}

static void each_witness_confirms_a_leak_once_after_a_second(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.socket.condition = SOCKET_GONE;
    assert_leaks_as(&scene, CAUSE_SOCKET_GONE);

    scene = healthy_scene();
    scene.stream.cause = CAUSE_H2_STREAM_GONE;
    assert_leaks_as(&scene, CAUSE_H2_STREAM_GONE);

    scene = healthy_scene();
    scene.stream.deadline_ms = START_MS - 1;
    assert_leaks_as(&scene, CAUSE_NOT_COMPLETED);

    scene = healthy_scene();
    scene.stream.status = (struct stream_status){STATE_ERROR, REASON_CLIENT_CLOSED};
    scene.socket.condition = SOCKET_GONE;
    assert_leaks_as(&scene, CAUSE_NOT_COMPLETED);
}

static void a_kernel_that_cannot_be_asked_accuses_nobody(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.socket.condition = SOCKET_UNKNOWN;
    for (int i = 0; i < 5; i++)
        assert_false(sight_after(&scene, 10000, 50));
    assert_int_equal(cause_in(&scene), CAUSE_NONE);
}

static void a_worker_that_has_had_no_turn_is_given_one(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.socket.condition = SOCKET_GONE;
    assert_false(sight_after(&scene, 0, 1));
    assert_false(sight_after(&scene, 3000, 0));
    assert_false(sight_after(&scene, 1000, 1));
    assert_true(sight_after(&scene, 100, 1));
}

static void a_worker_with_many_streams_is_given_time_to_close_them_all(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.worker.streams = 50000;
    scene.socket.condition = SOCKET_GONE;
    assert_false(sight_after(&scene, 0, 1));
    scene.worker.streams = 1;
    assert_false(sight_after(&scene, 5999, 50));
    assert_true(sight_after(&scene, 1, 1));
}

static void a_stream_that_is_always_late_but_always_served_has_not_leaked(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    for (int i = 0; i < 5; i++) {
        scene.stream.deadline_ms = scene.worker.now_ms;
        assert_false(sight_after(&scene, 2000, 50));
    }
}

static void a_suspicion_that_lapses_starts_afresh(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    for (int i = 0; i < 6; i++) {
        scene.socket.condition = i % 2 ? SOCKET_FINE : SOCKET_GONE;
        assert_false(sight_after(&scene, 2000, 50));
    }
}

static void a_stalled_workers_streams_are_stuck_until_the_kernel_says_leaked(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.stream.deadline_ms = START_MS - 1;
    assert_false(sight_after(&scene, STUCK_AFTER_MS - 1, 0));
    assert_int_equal(cause_in(&scene), CAUSE_NONE);
    assert_false(sight_after(&scene, 1, 0));
    assert_false(sight_after(&scene, 20000, 0));
    assert_int_equal(cause_in(&scene), CAUSE_WORKER_STALLED);

    scene.socket.condition = SOCKET_GONE;
    assert_false(sight_after(&scene, 0, 0));
    assert_true(sight_after(&scene, 1000, 0));
    assert_int_equal(cause_in(&scene), CAUSE_SOCKET_GONE);
}

static void a_wait_is_stuck_from_stuck_after_on(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.stream.cause = CAUSE_H2_WINDOW;
    scene.stream.cause_since_ms = START_MS;
    sight_after(&scene, STUCK_AFTER_MS - 1, 1);
    assert_int_equal(cause_in(&scene), CAUSE_NONE);
    sight_after(&scene, 1, 1);
    assert_int_equal(cause_in(&scene), CAUSE_H2_WINDOW);
}

static void the_kernel_calls_a_stream_stuck_only_while_no_byte_is_acknowledged(void **state)
{
    (void)state;
    struct scene scene = healthy_scene();
    scene.socket.condition = SOCKET_WINDOW_CLOSED;
    for (int i = 0; i < 3; i++) {
        scene.socket.acknowledged_bytes++;
        sight_after(&scene, STUCK_AFTER_MS, 1);
        assert_int_equal(cause_in(&scene), CAUSE_NONE);
    }
    sight_after(&scene, STUCK_AFTER_MS, 1);
    assert_int_equal(cause_in(&scene), CAUSE_NOT_READING);

    scene.stream.cause = CAUSE_NOT_READING;
    scene.socket.condition = SOCKET_UNANSWERED;
    sight_after(&scene, 1, 1);
    assert_int_equal(cause_in(&scene), CAUSE_UNACKNOWLEDGED);
}

static void a_finding_belongs_to_one_generation(void **state)
{
    (void)state;
    struct findings findings = {0};
    struct finding suspect = {.generation = 7, .leak = CAUSE_SOCKET_GONE};
    assert_true(findings_put(&findings, 70000, &suspect));
    assert_int_equal(findings_copy(&findings, (struct stream_handle){70000, 7}).leak, suspect.leak);
    assert_int_equal(findings_copy(&findings, (struct stream_handle){70000, 8}).leak, CAUSE_NONE);
    assert_int_equal(findings_next_flagged(&findings, 1), 70000);
    assert_int_equal(findings_next_flagged(&findings, 70001), UINT32_MAX);
    findings_free(&findings);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_witness_confirms_a_leak_once_after_a_second),
        cmocka_unit_test(a_kernel_that_cannot_be_asked_accuses_nobody),
        cmocka_unit_test(a_worker_that_has_had_no_turn_is_given_one),
        cmocka_unit_test(a_worker_with_many_streams_is_given_time_to_close_them_all),
        cmocka_unit_test(a_stream_that_is_always_late_but_always_served_has_not_leaked),
        cmocka_unit_test(a_suspicion_that_lapses_starts_afresh),
        cmocka_unit_test(a_stalled_workers_streams_are_stuck_until_the_kernel_says_leaked),
        cmocka_unit_test(a_wait_is_stuck_from_stuck_after_on),
        cmocka_unit_test(the_kernel_calls_a_stream_stuck_only_while_no_byte_is_acknowledged),
        cmocka_unit_test(a_finding_belongs_to_one_generation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
