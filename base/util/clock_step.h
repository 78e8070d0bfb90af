/* Notices when the wall clock is set, or the machine resumes from suspension, by comparing the wall
 * clock with the monotonic clock. */
#pragma once

#include <stdint.h>

/* Smaller steps are not reported. */
#define CLOCK_STEP_MIN_MS 500

/* Zero it before the first check. */
struct clock_step_watch {
    int64_t offset_ms; /* the wall time minus the monotonic time, at the last check */
};

/* Returns how far the wall clock has stepped since the last check, in milliseconds: positive for
 * forward, and 0 for no step. Call it several times a second. */
int64_t clock_step_check(struct clock_step_watch *watch);
