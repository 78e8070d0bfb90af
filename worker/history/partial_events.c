/* A reference-counted table of partly sent events, by position. */
#include "worker/history/partial_events.h"

#include "base/util/list.h"

#include <assert.h>
#include <stdlib.h>

static void try_to_copy(struct partial_events *partial_events, struct partial_event *partial_event,
                        const struct log_entry *entry)
{
    struct text encoding = record_encoding(entry->record);
    if (encoding.length > PARTIAL_EVENTS_MAX_BYTES - partial_events->copied_bytes ||
        !(partial_event->copy = malloc(encoding.length)))
        return;
    record_view(text_copy(partial_event->copy, encoding).bytes, &partial_event->record);
    partial_event->entry = *entry;
    partial_event->entry.record = &partial_event->record;
    partial_event->entry.topics = partial_event->record.topics;
    partial_event->entry.wire = partial_event->record.wire;
    partial_events->copied_bytes += encoding.length;
}

struct partial_event *partial_events_acquire(struct partial_events *partial_events,
                                             const struct log_entry *entry)
{
    struct hash_table *table = &partial_events->by_position;
    struct hash_node *node = hash_table_first(table, entry->position);
    struct partial_event *partial_event =
        node ? container_of(node, struct partial_event, node) : calloc(1, sizeof *partial_event);
    if (!partial_event ||
        (!node && !hash_table_insert(table, &partial_event->node, entry->position))) {
        free(partial_event);
        return NULL;
    }
    if (!partial_event->copy)
        try_to_copy(partial_events, partial_event, entry);
    partial_event->readers++;
    return partial_event;
}

void partial_events_release(struct partial_events *partial_events,
                            struct partial_event *partial_event)
{
    if (--partial_event->readers > 0)
        return;
    hash_table_remove(&partial_events->by_position, &partial_event->node);
    partial_events->copied_bytes -= partial_event->record.length;
    free(partial_event->copy);
    free(partial_event);
}

void partial_events_free(struct partial_events *partial_events)
{
    assert(partial_events->by_position.count == 0);
    hash_table_free(&partial_events->by_position, NULL);
}
