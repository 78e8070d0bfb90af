/* A model check of the stream state machine. */
#include "base/model/stream_state.h"
#include "tests/unit/support/unit.h"

#define LONGEST_SEQUENCE 7

/* Two reasons each for END and FAIL, so that a later one could be seen to replace the first. */
static const struct input {
    enum stream_event event;
    enum end_reason reason;
} inputs[] = {
    {ON_READY, REASON_NONE},    {ON_STALL, REASON_NONE},    {ON_FLUSHED, REASON_NONE},
    {ON_END, REASON_SHUTDOWN},  {ON_END, REASON_REVOKED},   {ON_CLOSED, REASON_NONE},
    {ON_FAIL, REASON_H2_RESET}, {ON_FAIL, REASON_IO_ERROR}, {ON_TIMEOUT, REASON_NONE},
    {ON_REAP, REASON_NONE},
};

static void every_pair_of_state_and_event_has_the_documented_result(void **unused)
{
    (void)unused;
    /* Each character is the first letter of the next state, or a dot for no change. The columns are
     * the events READY, STALL, FLUSHED, END, CLOSED, FAIL, TIMEOUT and REAP. */
    static const char *const expected[STATE_COUNT] = {
        [STATE_FREE] = "........",      [STATE_OPENING] = "s..deee.",
        [STATE_STREAMING] = ".b.dee..", [STATE_BLOCKED] = "..sdeee.",
        [STATE_DRAINING] = "....cee.",  [STATE_ERROR] = ".......c",
        [STATE_COMPLETE] = ".......f",
    };
    for (enum stream_state state = 0; state < STATE_COUNT; state++) {
        for (enum stream_event event = 0; event < STREAM_EVENT_COUNT; event++) {
            struct stream_status status = {state, REASON_NONE};
            enum stream_state next = state_next(status, event, REASON_IO_ERROR).state;
            assert_int_equal(next == state ? '.' : state_name(next)[0], expected[state][event]);
        }
    }
}

static bool is_ending(enum stream_state state)
{
    return state == STATE_FREE || state >= STATE_DRAINING;
}

static void check_step(struct stream_status before, struct stream_status after)
{
    assert_true(before.reason == REASON_NONE || after.reason == before.reason);
    assert_true(is_ending(after.state) == (after.reason != REASON_NONE));
    assert_true(!is_ending(before.state) || is_ending(after.state));
    assert_true(before.state != STATE_ERROR || after.state == STATE_ERROR ||
                after.state == STATE_COMPLETE);
    assert_true(after.state != STATE_FREE || before.state == STATE_COMPLETE ||
                before.state == STATE_FREE);
}

static uint64_t explore(struct stream_status status, int releases, int length)
{
    if (releases != (status.state == STATE_FREE))
        fail_msg("%d releases in state %s", releases, state_name(status.state));
    uint64_t sequences = 1;
    for (size_t i = 0; length < LONGEST_SEQUENCE && i < COUNT_OF(inputs); i++) {
        struct stream_status next = state_next(status, inputs[i].event, inputs[i].reason);
        if (next.state != status.state || next.reason != status.reason)
            check_step(status, next);
        bool released = next.state == STATE_FREE && status.state != STATE_FREE;
        sequences += explore(next, releases + released, length + 1);
    }
    return sequences;
}

static void every_sequence_releases_once_and_keeps_its_first_reason(void **unused)
{
    (void)unused;
    assert_int_equal(explore((struct stream_status){STATE_OPENING, REASON_NONE}, 0, 0), 11111111);
}

static void every_state_reaches_free_without_the_clients_help(void **unused)
{
    (void)unused;
    static const enum stream_event ours[] = {ON_END, ON_TIMEOUT, ON_REAP, ON_REAP};
    for (enum stream_state state = 0; state < STATE_COUNT; state++) {
        struct stream_status status = {state, is_ending(state) ? REASON_REVOKED : REASON_NONE};
        for (size_t i = 0; i < COUNT_OF(ours); i++)
            status = state_next(status, ours[i], REASON_SHUTDOWN);
        assert_int_equal(status.state, STATE_FREE);
        assert_int_equal(status.reason, is_ending(state) ? REASON_REVOKED : REASON_SHUTDOWN);
    }
}

static void a_close_and_a_timeout_imply_their_reasons(void **unused)
{
    (void)unused;
    struct stream_status blocked = {STATE_BLOCKED, REASON_NONE};
    assert_int_equal(state_next(blocked, ON_CLOSED, REASON_NONE).reason, REASON_CLIENT_CLOSED);
    assert_int_equal(state_next(blocked, ON_TIMEOUT, REASON_NONE).reason, REASON_STALLED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_of_state_and_event_has_the_documented_result),
        cmocka_unit_test(every_sequence_releases_once_and_keeps_its_first_reason),
        cmocka_unit_test(every_state_reaches_free_without_the_clients_help),
        cmocka_unit_test(a_close_and_a_timeout_imply_their_reasons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
