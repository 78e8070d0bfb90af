/* The callback through which an operation that takes time reports its result. It is called exactly
 * once, possibly before the call that started the operation returns. */
#pragma once

#include "base/util/error.h"
#include "base/util/text.h"

struct outcome {
    const struct error *error; /* NULL on success */
    struct text id;            /* the event id, for a publish or a finish */
    uint64_t count;            /* streams closed, topics deleted or bytes written */
};

struct completion {
    void (*done)(void *owner, uint64_t tag, const struct outcome *outcome);
    void *owner;  /* must outlive the operation */
    uint64_t tag; /* passed to `done` unchanged */
};

/* For a caller that does not need the result. */
#define NO_COMPLETION ((struct completion){0})

static inline void completion_call(struct completion completion, const struct outcome *outcome)
{
    if (completion.done)
        completion.done(completion.owner, completion.tag, outcome);
}

static inline void completion_fail(struct completion completion, const struct error *error)
{
    completion_call(completion, &(struct outcome){.error = error});
}
