/* Gradual adjustments by NTP change both clocks alike, so only a step changes their difference. */
#include "base/util/clock_step.h"

#include "base/util/clock.h"

#include <stdlib.h>

int64_t clock_step_check(struct clock_step_watch *watch)
{
    uint64_t before_ms = clock_monotonic_ms();
    int64_t offset_ms = (int64_t)(clock_wall_ms() - before_ms);
    /* A pause of this process between the two readings would look like a step. */
    if (clock_monotonic_ms() - before_ms > CLOCK_STEP_MIN_MS / 4)
        return 0;
    int64_t step_ms = watch->offset_ms ? offset_ms - watch->offset_ms : 0;
    watch->offset_ms = offset_ms;
    return llabs(step_ms) >= CLOCK_STEP_MIN_MS ? step_ms : 0;
}
