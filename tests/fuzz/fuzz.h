/* What every libFuzzer target shares. A target fails by tripping a sanitizer or a `require`. */
#pragma once

#include "base/util/text.h"

#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    (void)fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, condition);
    abort();
}

static inline struct text fuzz_text(const uint8_t *data, size_t size)
{
    return (struct text){size ? (const char *)data : "", size};
}

/* A decoded text is absent, or lies within its input. */
static inline void require_within(struct text part, struct text whole)
{
    require(!part.bytes ? part.length == 0
                        : part.bytes >= whole.bytes && part.bytes <= whole.bytes + whole.length &&
                              part.length <= (size_t)(whole.bytes + whole.length - part.bytes));
}
