/* Tests the audit's rules for leaked and stuck streams, with a simulated clock. */
#include "admin/audit/rules.h"
#include "tests/unit/support/unit.h"

#define START_MS 100000
#define STUCK_AFTER_MS 5000

struct fixture {
    struct finding finding;
    struct stream_snapshot stream;
    struct socket_report socket;
    struct worker_condition worker;
};

static struct fixture healthy_fixture(void)
{
    return (struct fixture){
        .stream = {.status = {STATE_STREAMING}, .deadline_ms = (uint64_t)10 * START_MS},
        .socket = {.condition = SOCKET_HEALTHY},
        .worker = {.now_ms = START_MS, .stuck_after_ms = STUCK_AFTER_MS, .tick_ms = START_MS},
    };
}

/* Advances the clock by `ms` and the worker's loop by `ticks`, and then observes the stream.
 * Returns true if that confirms a leak. */
static bool observe_after(struct fixture *fixture, uint64_t ms, uint64_t ticks)
{
    fixture->worker.now_ms += ms;
    fixture->worker.ticks += ticks;
    if (ticks > 0)
        fixture->worker.tick_ms = fixture->worker.now_ms;
    rules_observe_stall(&fixture->finding, &fixture->socket, fixture->worker.now_ms);
    return rules_observe_leak(&fixture->finding, &fixture->stream, &fixture->socket,
                              &fixture->worker);
}

static enum stream_cause cause_in(const struct fixture *fixture)
{
    return rules_verdict(&fixture->finding, &fixture->stream, &fixture->worker).cause;
}

static void assert_leaks_as(struct fixture *fixture, enum stream_cause cause)
{
    assert_false(observe_after(fixture, 0, 1));
    assert_int_equal(cause_in(fixture), CAUSE_NONE);
    assert_false(observe_after(fixture, 999, 50));
    assert_true(observe_after(fixture, 1, 0));
    assert_false(observe_after(fixture, 5000, 50));
    assert_int_equal(cause_in(fixture), cause);
}

static void each_check_confirms_a_leak_once_after_a_second(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.socket.condition = SOCKET_GONE;
    assert_leaks_as(&fixture, CAUSE_SOCKET_GONE);

    fixture = healthy_fixture();
    fixture.stream.cause = CAUSE_H2_STREAM_GONE;
    assert_leaks_as(&fixture, CAUSE_H2_STREAM_GONE);

    fixture = healthy_fixture();
    fixture.stream.deadline_ms = START_MS - 1;
    assert_leaks_as(&fixture, CAUSE_NOT_COMPLETED);

    fixture = healthy_fixture();
    fixture.stream.status = (struct stream_status){STATE_ERROR, REASON_CLIENT_CLOSED};
    fixture.socket.condition = SOCKET_GONE;
    assert_leaks_as(&fixture, CAUSE_NOT_COMPLETED);
}

static void an_unknown_socket_condition_is_not_a_leak(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.socket.condition = SOCKET_UNKNOWN;
    for (int i = 0; i < 5; i++)
        assert_false(observe_after(&fixture, 10000, 50));
    assert_int_equal(cause_in(&fixture), CAUSE_NONE);
}

static void a_leak_is_confirmed_only_after_two_loop_ticks(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.socket.condition = SOCKET_GONE;
    assert_false(observe_after(&fixture, 0, 1));
    assert_false(observe_after(&fixture, 3000, 0));
    assert_false(observe_after(&fixture, 1000, 1));
    assert_true(observe_after(&fixture, 100, 1));
}

static void a_worker_with_many_streams_is_given_time_to_close_them_all(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.worker.streams = 50000;
    fixture.socket.condition = SOCKET_GONE;
    assert_false(observe_after(&fixture, 0, 1));
    fixture.worker.streams = 1;
    assert_false(observe_after(&fixture, 5999, 50));
    assert_true(observe_after(&fixture, 1, 1));
}

static void a_stream_whose_deadlines_are_handled_late_has_not_leaked(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    for (int i = 0; i < 5; i++) {
        fixture.stream.deadline_ms = fixture.worker.now_ms;
        assert_false(observe_after(&fixture, 2000, 50));
    }
}

static void a_healthy_observation_restarts_the_grace_period(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    for (int i = 0; i < 6; i++) {
        fixture.socket.condition = i % 2 ? SOCKET_HEALTHY : SOCKET_GONE;
        assert_false(observe_after(&fixture, 2000, 50));
    }
}

static void a_stalled_workers_streams_are_stuck_until_the_kernel_says_leaked(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.stream.deadline_ms = START_MS - 1;
    assert_false(observe_after(&fixture, STUCK_AFTER_MS - 1, 0));
    assert_int_equal(cause_in(&fixture), CAUSE_NONE);
    assert_false(observe_after(&fixture, 1, 0));
    assert_false(observe_after(&fixture, 20000, 0));
    assert_int_equal(cause_in(&fixture), CAUSE_WORKER_STALLED);

    fixture.socket.condition = SOCKET_GONE;
    assert_false(observe_after(&fixture, 0, 0));
    assert_true(observe_after(&fixture, 1000, 0));
    assert_int_equal(cause_in(&fixture), CAUSE_SOCKET_GONE);
}

static void a_blocked_stream_is_stuck_once_stuck_after_has_passed(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.stream.cause = CAUSE_H2_WINDOW;
    fixture.stream.cause_since_ms = START_MS;
    observe_after(&fixture, STUCK_AFTER_MS - 1, 1);
    assert_int_equal(cause_in(&fixture), CAUSE_NONE);
    observe_after(&fixture, 1, 1);
    assert_int_equal(cause_in(&fixture), CAUSE_H2_WINDOW);
}

static void a_closed_window_is_stuck_only_while_no_byte_is_acknowledged(void **state)
{
    (void)state;
    struct fixture fixture = healthy_fixture();
    fixture.socket.condition = SOCKET_WINDOW_CLOSED;
    for (int i = 0; i < 3; i++) {
        fixture.socket.acknowledged_bytes++;
        observe_after(&fixture, STUCK_AFTER_MS, 1);
        assert_int_equal(cause_in(&fixture), CAUSE_NONE);
    }
    observe_after(&fixture, STUCK_AFTER_MS, 1);
    assert_int_equal(cause_in(&fixture), CAUSE_NOT_READING);

    fixture.stream.cause = CAUSE_NOT_READING;
    fixture.socket.condition = SOCKET_UNANSWERED;
    observe_after(&fixture, 1, 1);
    assert_int_equal(cause_in(&fixture), CAUSE_UNACKNOWLEDGED);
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
        cmocka_unit_test(each_check_confirms_a_leak_once_after_a_second),
        cmocka_unit_test(an_unknown_socket_condition_is_not_a_leak),
        cmocka_unit_test(a_leak_is_confirmed_only_after_two_loop_ticks),
        cmocka_unit_test(a_worker_with_many_streams_is_given_time_to_close_them_all),
        cmocka_unit_test(a_stream_whose_deadlines_are_handled_late_has_not_leaked),
        cmocka_unit_test(a_healthy_observation_restarts_the_grace_period),
        cmocka_unit_test(a_stalled_workers_streams_are_stuck_until_the_kernel_says_leaked),
        cmocka_unit_test(a_blocked_stream_is_stuck_once_stuck_after_has_passed),
        cmocka_unit_test(a_closed_window_is_stuck_only_while_no_byte_is_acknowledged),
        cmocka_unit_test(a_finding_belongs_to_one_generation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
