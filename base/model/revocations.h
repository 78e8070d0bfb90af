/* A revocation refuses the tokens that a subject was issued up to a given time. */
#pragma once

#include "base/util/text.h"

struct revocation {
    struct text subject;
    uint64_t issued_by; /* tokens issued in or before this Unix second are refused */
    uint64_t until_ms;  /* the wall time at which the revocation expires */
};
