/* An ordered set of log positions. Members are added at the end and removed anywhere, and searches
 * start from the end.
 *
 * The set is a sorted array. Retention classes evict at their own pace, so members are removed from
 * the middle too. A removed member's slot is filled with a repeat of the member before it. The
 * array thus stays sorted without moving anything, and a binary search passes any run of repeats at
 * no extra cost. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct position_block;

/* All zeros is an empty set. A set of one allocates nothing. */
struct position_set {
    uint64_t last; /* the greatest member; 0 for none */
    struct position_block *block;
    /* These describe the block, but are kept here so that adding a member reads nothing from the
     * block, which saves a cache miss. */
    uint32_t end, capacity;
};

/* Iterates in ascending order. Any change to the set invalidates it. */
struct position_iterator {
    const uint64_t *at, *end; /* *at is the current member; they are equal at the end */
};

/* `position` must be greater than `last`, or equal to it, which changes nothing. Returns false if
 * memory runs out. */
bool position_set_append(struct position_set *set, uint64_t position);
/* Does nothing if the position is not a member. */
void position_set_remove(struct position_set *set, uint64_t position);
void position_set_free(struct position_set *set);

/* Starts at the first member greater than `after`. */
struct position_iterator position_set_after(const struct position_set *set, uint64_t after);
void position_iterator_advance(struct position_iterator *iterator);

/* The current member; 0 at the end. */
static inline uint64_t position_iterator_peek(struct position_iterator iterator)
{
    return iterator.at == iterator.end ? 0 : *iterator.at;
}

/* The greatest member less than `last`, or 0. */
uint64_t position_set_last_but_one(const struct position_set *set);
