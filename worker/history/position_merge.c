/* Merges sets of log positions through a binary heap. */
#include "worker/history/position_merge.h"

#include <assert.h>

bool merge_add(struct merge *merge, const struct position_set *set, uint64_t after)
{
    if (set->last <= after)
        return false;
    assert(merge->count < COUNT_OF(merge->walks));
    struct position_walk walk = position_set_after(set, after);
    size_t place = merge->count++;
    for (; place > 0 && *merge->walks[(place - 1) / 2].at > *walk.at; place = (place - 1) / 2)
        merge->walks[place] = merge->walks[(place - 1) / 2];
    merge->walks[place] = walk;
    return true;
}

static void replace_top(struct merge *merge, struct position_walk walk)
{
    size_t place = 0;
    for (size_t child = 1; child < merge->count; child = 2 * place + 1) {
        if (child + 1 < merge->count && *merge->walks[child + 1].at < *merge->walks[child].at)
            child++;
        if (*walk.at <= *merge->walks[child].at)
            break;
        merge->walks[place] = merge->walks[child];
        place = child;
    }
    merge->walks[place] = walk;
}

void merge_advance(struct merge *merge)
{
    uint64_t passed = merge_peek(merge);
    while (merge->count > 0 && merge_peek(merge) == passed) {
        struct position_walk walk = merge->walks[0];
        position_walk_advance(&walk);
        if (walk.at == walk.end)
            walk = merge->walks[--merge->count];
        replace_top(merge, walk);
    }
}

uint64_t merge_estimate(const struct merge *merge)
{
    uint64_t total = 0;
    for (size_t i = 0; i < merge->count; i++)
        total += (uint64_t)(merge->walks[i].end - merge->walks[i].at);
    return total;
}
