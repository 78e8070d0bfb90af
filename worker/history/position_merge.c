/* Merges sets of log positions through a binary heap. */
#include "worker/history/position_merge.h"

#include <assert.h>

bool position_merge_add(struct position_merge *merge, const struct position_set *set,
                        uint64_t after)
{
    if (set->last <= after)
        return false;
    assert(merge->count < COUNT_OF(merge->iterators));
    struct position_iterator iterator = position_set_after(set, after);
    size_t slot = merge->count++;
    for (; slot > 0 && *merge->iterators[(slot - 1) / 2].at > *iterator.at; slot = (slot - 1) / 2)
        merge->iterators[slot] = merge->iterators[(slot - 1) / 2];
    merge->iterators[slot] = iterator;
    return true;
}

static void replace_top(struct position_merge *merge, struct position_iterator iterator)
{
    size_t slot = 0;
    for (size_t child = 1; child < merge->count; child = 2 * slot + 1) {
        if (child + 1 < merge->count &&
            *merge->iterators[child + 1].at < *merge->iterators[child].at)
            child++;
        if (*iterator.at <= *merge->iterators[child].at)
            break;
        merge->iterators[slot] = merge->iterators[child];
        slot = child;
    }
    merge->iterators[slot] = iterator;
}

void position_merge_advance(struct position_merge *merge)
{
    uint64_t passed = position_merge_peek(merge);
    while (merge->count > 0 && position_merge_peek(merge) == passed) {
        struct position_iterator iterator = merge->iterators[0];
        position_iterator_advance(&iterator);
        if (iterator.at == iterator.end)
            iterator = merge->iterators[--merge->count];
        replace_top(merge, iterator);
    }
}

uint64_t position_merge_estimate(const struct position_merge *merge)
{
    uint64_t total = 0;
    for (size_t i = 0; i < merge->count; i++)
        total += (uint64_t)(merge->iterators[i].end - merge->iterators[i].at);
    return total;
}
