/* An ordered set of log positions: added at the end, removed anywhere, searched from the end.
 *
 * Retention classes evict at their own pace, so members leave from the middle too. A place that
 * falls empty repeats the member before it. The array thus stays sorted, and a search passes any
 * run of such places at no extra cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct position_block;

/* All zeros is an empty set. A set of one allocates nothing. */
struct position_set {
    uint64_t last; /* the greatest member; 0 for none */
    struct position_block *block;
    /* Of the block, but kept here: adding then reads nothing from it, which spares a cache miss. */
    uint32_t end, capacity;
};

/* A walk in ascending order. It is void once the set changes. */
struct position_iterator {
    const uint64_t *at, *end; /* *at is the current member; equal when the walk is over */
};

/* `sequence` is `last`, which changes nothing, or greater. False without memory. */
bool position_set_append(struct position_set *set, uint64_t position);
/* Harmless for one that is no member. */
void position_set_remove(struct position_set *set, uint64_t position);
void position_set_free(struct position_set *set);

/* Starts at the first member greater than `after`. */
struct position_iterator position_set_after(const struct position_set *set, uint64_t after);
void position_iterator_advance(struct position_iterator *iterator);

/* 0 when the walk is over. */
static inline uint64_t position_iterator_peek(struct position_iterator iterator)
{
    return iterator.at == iterator.end ? 0 : *iterator.at;
}

/* The greatest member less than `last`, or 0. */
uint64_t position_set_last_but_one(const struct position_set *set);
