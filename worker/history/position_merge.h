/* Walks several sets of log positions as one, in order, and each position once. */
#pragma once

#include "base/model/topic.h"
#include "worker/history/position_set.h"

struct position_merge {
    size_t count; /* walks that are not over; 0 starts afresh */
    struct position_iterator iterators[SELECTORS_MAX]; /* a heap, by current member */
};

/* Adds the members greater than `after`. False if there are none. */
bool position_merge_add(struct position_merge *merge, const struct position_set *set,
                        uint64_t after);

/* The current position; 0 at the end. */
static inline uint64_t position_merge_peek(const struct position_merge *merge)
{
    return merge->count ? *merge->iterators[0].at : 0;
}

void position_merge_advance(struct position_merge *merge);

/* About how many are left: too many where sets overlap, or have lost members lately. */
uint64_t position_merge_estimate(const struct position_merge *merge);
