/* The sorted array behind a position set. position_set.h explains the repeats in it. */
#include "worker/history/position_set.h"

#include <assert.h>
#include <stdlib.h>

#define FIRST_CAPACITY 3

/* A set has a block only while it has two or more members. */
struct position_block {
    uint32_t start;   /* the first slot in use, which is never a repeat */
    uint32_t repeats; /* how many of the slots in use are repeats */
    uint64_t slots[];
};

/* The first slot in [low, high) that holds more than `after`; or `high`. */
static const uint64_t *bisect(const uint64_t *low, const uint64_t *high, uint64_t after)
{
    while (low < high) {
        const uint64_t *middle = low + (high - low) / 2;
        if (*middle > after)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* As bisect, but faster the nearer the result is to the end, which is where most cursors are. */
static const uint64_t *search_from_end(const uint64_t *low, const uint64_t *high, uint64_t after)
{
    for (ptrdiff_t stride = 1; stride < high - low; stride *= 2) {
        if (high[-stride] <= after)
            return bisect(high - stride, high, after);
        high -= stride;
    }
    return bisect(low, high, after);
}

static uint32_t member_count(const struct position_set *set)
{
    return set->end - set->block->start - set->block->repeats;
}

/* Moves the members to the start of the block, and drops the repeats. */
static void pack(struct position_set *set)
{
    struct position_block *block = set->block;
    if (block->start == 0 && block->repeats == 0)
        return;
    uint32_t kept = 0;
    for (uint32_t slot = block->start; slot < set->end; slot++) {
        if (kept == 0 || block->slots[kept - 1] != block->slots[slot])
            block->slots[kept++] = block->slots[slot];
    }
    assert(kept == member_count(set));
    block->start = block->repeats = 0;
    set->end = kept;
}

/* Packs the set, and resizes its block to hold half as many members again. If memory runs out, it
 * returns false and the set is only packed. */
static bool resize_block(struct position_set *set)
{
    pack(set);
    size_t capacity = (size_t)set->end + set->end / 2 + 2;
    if (capacity > UINT32_MAX / sizeof(uint64_t))
        return false;
    struct position_block *block = realloc(set->block, sizeof *block + capacity * sizeof(uint64_t));
    if (!block)
        return false;
    set->capacity = (uint32_t)capacity;
    set->block = block;
    return true;
}

static bool make_room(struct position_set *set)
{
    if (set->block)
        return set->end < set->capacity || resize_block(set);
    set->block = malloc(sizeof *set->block + FIRST_CAPACITY * sizeof(uint64_t));
    if (!set->block)
        return false;
    *set->block = (struct position_block){0};
    set->block->slots[0] = set->last;
    set->end = 1;
    set->capacity = FIRST_CAPACITY;
    return true;
}

bool position_set_append(struct position_set *set, uint64_t position)
{
    assert(position >= set->last);
    if (set->last != 0 && set->last != position) {
        if (!make_room(set))
            return false;
        set->block->slots[set->end++] = position;
    }
    set->last = position;
    return true;
}

/* Returns false if the position is not a member. */
static bool remove_from_block(struct position_set *set, uint64_t position)
{
    struct position_block *block = set->block;
    uint64_t *slots = block->slots;
    if (slots[block->start] == position) {
        while (slots[++block->start] == position)
            block->repeats--;
        return true;
    }
    size_t slot = bisect(slots + block->start, slots + set->end, position - 1) - slots;
    if (slot == set->end || slots[slot] != position)
        return false;
    for (; slot < set->end && slots[slot] == position; slot++)
        slots[slot] = slots[slot - 1];
    block->repeats++;
    return true;
}

void position_set_remove(struct position_set *set, uint64_t position)
{
    struct position_block *block = set->block;
    if (!block) {
        if (set->last == position)
            set->last = 0;
        return;
    }
    if (!remove_from_block(set, position))
        return;
    set->last = block->slots[set->end - 1];
    if (member_count(set) == 1) {
        free(block);
        set->block = NULL;
    } else if (member_count(set) < set->capacity / 3) {
        (void)resize_block(set); /* if it cannot shrink, the block is still valid */
    }
}

void position_set_free(struct position_set *set)
{
    free(set->block);
    *set = (struct position_set){0};
}

struct position_iterator position_set_after(const struct position_set *set, uint64_t after)
{
    if (set->last <= after)
        return (struct position_iterator){NULL, NULL};
    if (!set->block)
        return (struct position_iterator){&set->last, &set->last + 1};
    const uint64_t *start = set->block->slots + set->block->start;
    const uint64_t *end = set->block->slots + set->end;
    return (struct position_iterator){search_from_end(start, end, after), end};
}

void position_iterator_advance(struct position_iterator *iterator)
{
    uint64_t passed = *iterator->at++;
    if (iterator->at != iterator->end && *iterator->at == passed)
        iterator->at = bisect(iterator->at, iterator->end, passed);
}

uint64_t position_set_last_but_one(const struct position_set *set)
{
    const struct position_block *block = set->block;
    if (!block)
        return 0;
    const uint64_t *slots = block->slots;
    return search_from_end(slots + block->start, slots + set->end, set->last - 1)[-1];
}
