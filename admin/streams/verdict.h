/* Whether a stream is ok, stuck or leaked: the `verdict` and `cause` fields of a listed stream.
 * admin/audit/rules.c decides it. */
#pragma once

#include "base/model/stream_state.h"

struct verdict {
    enum stream_cause cause; /* CAUSE_NONE if the stream is ok */
    uint64_t since_ms;       /* for a stuck stream, the monotonic time at which it stopped moving */
};

static inline bool verdict_is_stuck(struct verdict verdict)
{
    return verdict.cause != CAUSE_NONE && !cause_is_leak(verdict.cause);
}

static inline const char *verdict_name(struct verdict verdict)
{
    if (verdict.cause == CAUSE_NONE)
        return "ok";
    return cause_is_leak(verdict.cause) ? "leaked" : "stuck";
}
