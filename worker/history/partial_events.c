/* A reference-counted table of partly sent events, by position. */
#include "worker/history/partial_events.h"

#include "base/util/list.h"

#include <assert.h>
#include <stdlib.h>

static struct partial_event *find(const struct partial_events *partial_events, uint64_t position)
{
    struct hash_node *node = hash_table_first(&partial_events->by_position, position);
    return node ? container_of(node, struct partial_event, node) : NULL;
}

struct partial_event *partial_events_acquire(struct partial_events *partial_events,
                                             uint64_t position)
{
    struct partial_event *partial_event = find(partial_events, position);
    if (!partial_event) {
        partial_event = calloc(1, sizeof *partial_event);
        if (!partial_event ||
            !hash_table_insert(&partial_events->by_position, &partial_event->node, position)) {
            free(partial_event);
            return NULL;
        }
    }
    partial_event->readers++;
    return partial_event;
}

void partial_events_release(struct partial_events *partial_events,
                            struct partial_event *partial_event)
{
    if (--partial_event->readers > 0)
        return;
    hash_table_remove(&partial_events->by_position, &partial_event->node);
    partial_events->copied_bytes -=
        partial_event->entry.topics.length + partial_event->entry.wire.length;
    free(partial_event->copy);
    free(partial_event);
}

void partial_events_copy_evicted(struct partial_events *partial_events,
                                 const struct log_entry *entry)
{
    struct partial_event *partial_event = find(partial_events, entry->position);
    size_t size = entry->topics.length + entry->wire.length;
    if (!partial_event || size > PARTIAL_EVENTS_MAX_BYTES - partial_events->copied_bytes)
        return;
    partial_event->copy = malloc(size);
    if (!partial_event->copy)
        return;
    partial_event->entry = *entry;
    partial_event->entry.topics = text_copy(partial_event->copy, entry->topics);
    partial_event->entry.wire = text_copy(partial_event->copy + entry->topics.length, entry->wire);
    partial_events->copied_bytes += size;
}

void partial_events_free(struct partial_events *partial_events)
{
    assert(partial_events->by_position.count == 0);
    hash_table_free(&partial_events->by_position, NULL);
}
