/* Iterates over several sets of log positions as one: in ascending order, and each position
 * once. */
#pragma once

#include "base/model/topic.h"
#include "worker/history/position_set.h"

struct position_merge {
    size_t count; /* unfinished iterators; set it to 0 to start again */
    struct position_iterator iterators[SELECTORS_MAX]; /* a min-heap, by current position */
};

/* Adds the set's members that are greater than `after`. Returns false if there are none. */
bool position_merge_add(struct position_merge *merge, const struct position_set *set,
                        uint64_t after);

/* The current position; 0 at the end. */
static inline uint64_t position_merge_peek(const struct position_merge *merge)
{
    return merge->count ? *merge->iterators[0].at : 0;
}

void position_merge_advance(struct position_merge *merge);

/* Roughly how many positions are left. It is too high if sets overlap, or have recently lost
 * members. */
uint64_t position_merge_estimate(const struct position_merge *merge);
