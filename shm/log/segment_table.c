/* Searches and updates the shared table of segments. A reader may see an array that the writer is
 * changing, so every index is brought within bounds before it is used. */
#include "shm/log/segment_table.h"

#define SMALLEST_BLOCK_BYTES 4096
/* Leaves spare entries for a segment whose capacity is raised while it is being filled. */
#define BLOCKS_PER_SEGMENT (LOG_OFFSETS_PER_SEGMENT * 3 / 4)
/* Marks reads that may race with the writer on purpose. The list's version tells afterwards whether
 * they did, and their result is then dropped. */
#define CHECKED_BY_VERSION __attribute__((no_sanitize("thread")))

void log_offsets_add(struct log_offsets *table, uint64_t capacity, uint64_t position,
                     uint64_t offset)
{
    uint32_t count = table->count;
    uint64_t block_bytes = max_u64(SMALLEST_BLOCK_BYTES, capacity / BLOCKS_PER_SEGMENT);
    if (count == LOG_OFFSETS_PER_SEGMENT ||
        (count > 0 && (offset < table->offsets[count - 1] + block_bytes ||
                       position <= table->positions[count - 1])))
        return;
    table->offsets[count] = (uint32_t)offset;
    table->positions[count] = position;
    table->count = count + 1;
}

/* The number of entries, among the first `count`, that are at or before `position`. */
CHECKED_BY_VERSION
static uint32_t entries_through(const struct log_offsets *table, uint32_t count, uint64_t position)
{
    uint32_t low = 0;
    while (low < count) {
        uint32_t middle = low + (count - low) / 2;
        if (table->positions[middle] <= position)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

uint64_t log_offsets_seek(const struct log_offsets *table, uint64_t position)
{
    uint32_t entries = entries_through(table, table->count, position);
    return entries > 0 ? table->offsets[entries - 1] : LOG_FILE_HEADER_BYTES;
}

struct log_segment_order *log_segment_list_edit(struct log_segment_list *list)
{
    return &list->orders[(list->version + 1) % 2];
}

void log_segment_list_publish(struct log_segment_list *list)
{
    list->version++;
}

/* The caller has read the segment's `last`. The writer stores the offsets, the length and `last` in
 * that order, so they are read in reverse. */
CHECKED_BY_VERSION
static void find_block(const struct log_segment *segment, const struct log_offsets *offsets,
                       uint64_t position, struct log_place *out)
{
    uint64_t length = segment->length;
    uint32_t count = offsets->count;
    uint32_t entries = entries_through(offsets, count, position);
    out->file = segment->file;
    out->secret = segment->secret;
    out->is_damaged = segment->is_damaged;
    out->end = entries < count ? offsets->offsets[entries] : length;
    out->offset = entries > 0 ? offsets->offsets[entries - 1] : out->end;
}

CHECKED_BY_VERSION
static uint64_t search(const struct log_segment_table *table, const struct log_segment_order *order,
                       uint64_t position, struct log_place *out)
{
    size_t count = min_u64(order->count, LOG_SEGMENTS_PER_LIST);
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (table->segments[order->slots[middle] % LOG_SEGMENTS].file.first <= position)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0) {
        size_t slot = order->slots[low - 1] % LOG_SEGMENTS;
        out->last = table->segments[slot].last;
        if (position <= out->last) {
            find_block(&table->segments[slot], &table->offsets[slot], position, out);
            return position;
        }
    }
    return low < count ? table->segments[order->slots[low] % LOG_SEGMENTS].file.first : UINT64_MAX;
}

uint64_t log_segment_table_locate(const struct log_segment_table *table, unsigned list_index,
                                  uint64_t position, struct log_place *out)
{
    const struct log_segment_list *list = &table->lists[list_index];
    /* A search is far quicker than the file operation that precedes each change of the list. */
    for (;;) {
        uint64_t version = list->version;
        uint64_t covered = search(table, &list->orders[version % 2], position, out);
        atomic_thread_fence(memory_order_acquire);
        if (list->version == version)
            return covered;
    }
}
