/* What every unit test needs: cmocka, checks on texts, and seeded random numbers. */
#pragma once

#include "base/util/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define assert_text_equal(actual, expected)                                                 \
    do {                                                                                    \
        struct text actual_ = (actual), expected_ = (expected);                             \
        if (!text_equals(actual_, expected_))                                               \
            fail_msg("\"%.*s\" != \"%.*s\"", TEXT_FORMAT(actual_), TEXT_FORMAT(expected_)); \
    } while (0)

static inline void ignore_callback(void *context)
{
    (void)context;
}

/* A number below `bound`. The same seed gives the same numbers on every platform. */
static inline uint32_t random_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)((*seed >> 32) * bound >> 32);
}

#define PICK(seed, choices) ((choices)[random_below(seed, COUNT_OF(choices))])

/* For a model test: 1, unless the environment variable SEED gives another number. */
static inline uint64_t first_seed(void)
{
    const char *seed = getenv("SEED");
    return seed ? strtoull(seed, NULL, 10) : 1;
}
