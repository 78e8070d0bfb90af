/* The stream state machine's transition table, and the names of states, reasons and causes. */
#include "base/model/stream_state.h"

/* A cell holds the next state plus 1, so that an omitted cell is 0 and means "no change". */
#define TO(state) (STATE_##state + 1)

static const uint8_t transitions[STATE_COUNT][STREAM_EVENT_COUNT] = {
    [STATE_OPENING] = {[ON_READY] = TO(STREAMING),
                       [ON_END] = TO(DRAINING),
                       [ON_CLOSED] = TO(ERROR),
                       [ON_FAIL] = TO(ERROR),
                       [ON_TIMEOUT] = TO(ERROR)},
    /* In this state ON_TIMEOUT changes nothing: it means that a heartbeat is due. */
    [STATE_STREAMING] = {[ON_STALL] = TO(BLOCKED),
                         [ON_END] = TO(DRAINING),
                         [ON_CLOSED] = TO(ERROR),
                         [ON_FAIL] = TO(ERROR)},
    [STATE_BLOCKED] = {[ON_FLUSHED] = TO(STREAMING),
                       [ON_END] = TO(DRAINING),
                       [ON_CLOSED] = TO(ERROR),
                       [ON_FAIL] = TO(ERROR),
                       [ON_TIMEOUT] = TO(ERROR)},
    [STATE_DRAINING] =
        {[ON_CLOSED] = TO(COMPLETE), [ON_FAIL] = TO(ERROR), [ON_TIMEOUT] = TO(ERROR)},
    [STATE_ERROR] = {[ON_REAP] = TO(COMPLETE)},
    [STATE_COMPLETE] = {[ON_REAP] = TO(FREE)},
};

static enum end_reason reason_of(enum stream_event event, enum end_reason given)
{
    switch (event) {
    case ON_END:
    case ON_FAIL:
        return given;
    case ON_CLOSED:
        return REASON_CLIENT_CLOSED;
    case ON_TIMEOUT:
        return REASON_STALLED;
    default:
        return REASON_NONE;
    }
}

struct stream_status state_next(struct stream_status status, enum stream_event event,
                                enum end_reason reason)
{
    uint8_t cell = transitions[status.state][event];
    if (cell == 0)
        return status;
    status.state = cell - 1;
    if (status.reason == REASON_NONE)
        status.reason = reason_of(event, reason);
    return status;
}

static const char *const state_names[] = {
#define X(symbol, name) [STATE_##symbol] = (name),
    STREAM_STATES(X)
#undef X
};

static const char *const protocol_names[] = {
#define X(symbol, name) [PROTOCOL_##symbol] = (name),
    STREAM_PROTOCOLS(X)
#undef X
};

static const struct {
    const char *name, *description;
} reasons[] = {
#define X(symbol, name, description) [REASON_##symbol] = {name, description},
    END_REASONS(X)
#undef X
};

static const struct {
    const char *name, *description;
    bool is_leak;
} causes[] = {
#define X(symbol, name, leak, description) [CAUSE_##symbol] = {name, description, leak},
    STREAM_CAUSES(X)
#undef X
};

const char *state_name(enum stream_state state)
{
    return state < STATE_COUNT ? state_names[state] : NULL;
}

const char *protocol_name(enum stream_protocol protocol)
{
    return protocol < PROTOCOL_COUNT ? protocol_names[protocol] : NULL;
}

const char *reason_name(enum end_reason reason)
{
    return reason < REASON_COUNT ? reasons[reason].name : NULL;
}

const char *reason_description(enum end_reason reason)
{
    return reason < REASON_COUNT ? reasons[reason].description : NULL;
}

const char *cause_name(enum stream_cause cause)
{
    return cause < CAUSE_COUNT ? causes[cause].name : NULL;
}

const char *cause_description(enum stream_cause cause)
{
    return cause < CAUSE_COUNT ? causes[cause].description : NULL;
}

bool cause_is_leak(enum stream_cause cause)
{
    return cause < CAUSE_COUNT && causes[cause].is_leak;
}
