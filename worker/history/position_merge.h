/* Walks several sets of log positions as one, in order, and each position once. */
#pragma once

#include "base/model/topic.h"
#include "worker/history/position_set.h"

struct merge {
    size_t count;                              /* walks that are not over; 0 starts afresh */
    struct position_walk walks[SELECTORS_MAX]; /* a heap, by current member */
};

/* Adds the members greater than `after`. False if there are none. */
bool merge_add(struct merge *merge, const struct position_set *set, uint64_t after);

/* The current position; 0 at the end. */
static inline uint64_t merge_peek(const struct merge *merge)
{
    return merge->count ? *merge->walks[0].at : 0;
}

void merge_advance(struct merge *merge);

/* About how many are left: too many where sets overlap, or have lost members lately. */
uint64_t merge_estimate(const struct merge *merge);
