/* What an operator should do about each cause of a stuck or leaked stream. ssectl and the status
 * page both show it. */
#pragma once

#include "base/model/stream_state.h"

struct cause_advice {
    const char *text;
    bool closing_helps; /* whether to offer `ssectl close` */
};

/* The entry for CAUSE_NONE has no text. */
extern const struct cause_advice cause_advice[CAUSE_COUNT];
