/* An ordered set of log positions: added at the end, removed anywhere, searched from the end.
 *
 * Retention classes evict at their own pace, so members leave from the middle too. A place that
 * falls empty repeats the member before it. The array thus stays sorted, and a search passes any
 * run of such places at no extra cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sequence_block;

/* All zeros is an empty set. A set of one allocates nothing. */
struct sequences {
    uint64_t last; /* the greatest member; 0 for none */
    struct sequence_block *block;
    /* Of the block, but kept here: adding then reads nothing from it, which spares a cache miss. */
    uint32_t end, capacity;
};

/* A walk in ascending order. It is void once the set changes. */
struct sequence_walk {
    const uint64_t *at, *end; /* *at is the current member; equal when the walk is over */
};

/* `sequence` is `last`, which changes nothing, or greater. False without memory. */
bool sequences_append(struct sequences *set, uint64_t sequence);
/* Harmless for one that is no member. */
void sequences_remove(struct sequences *set, uint64_t sequence);
void sequences_free(struct sequences *set);

/* Starts at the first member greater than `after`. */
struct sequence_walk sequences_after(const struct sequences *set, uint64_t after);
void sequence_walk_advance(struct sequence_walk *walk);

/* 0 when the walk is over. */
static inline uint64_t sequence_walk_peek(struct sequence_walk walk)
{
    return walk.at == walk.end ? 0 : *walk.at;
}

/* The greatest member less than `last`, or 0. */
uint64_t sequences_last_but_one(const struct sequences *set);
