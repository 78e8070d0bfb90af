/* Keeps partly sent events past their eviction. */
#include "worker/history/partial_events.h"

#include "base/util/list.h"

#include <assert.h>
#include <stdlib.h>

static struct split *find(const struct splits *splits, uint64_t position)
{
    struct hash_node *node = hash_table_first(&splits->by_position, position);
    return node ? container_of(node, struct split, node) : NULL;
}

struct split *splits_join(struct splits *splits, uint64_t position)
{
    struct split *split = find(splits, position);
    if (!split) {
        split = calloc(1, sizeof *split);
        if (!split || !hash_table_insert(&splits->by_position, &split->node, position)) {
            free(split);
            return NULL;
        }
    }
    split->readers++;
    return split;
}

void splits_leave(struct splits *splits, struct split *split)
{
    if (--split->readers > 0)
        return;
    hash_table_remove(&splits->by_position, &split->node);
    splits->copied_bytes -= split->entry.topics.length + split->entry.wire.length;
    free(split->copy);
    free(split);
}

void splits_rescue(struct splits *splits, const struct log_entry *entry)
{
    struct split *split = find(splits, entry->position);
    size_t size = entry->topics.length + entry->wire.length;
    if (!split || size > SPLIT_BUDGET_BYTES - splits->copied_bytes)
        return;
    split->copy = malloc(size);
    if (!split->copy)
        return;
    char *wire = split->copy + entry->topics.length;
    memcpy(split->copy, entry->topics.bytes, entry->topics.length);
    memcpy(wire, entry->wire.bytes, entry->wire.length);
    split->entry = *entry;
    split->entry.topics.bytes = split->copy;
    split->entry.wire.bytes = wire;
    splits->copied_bytes += size;
}

void splits_free(struct splits *splits)
{
    assert(splits->by_position.count == 0);
    hash_table_free(&splits->by_position, NULL);
}
