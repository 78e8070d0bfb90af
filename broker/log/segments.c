/* Creates, finds and removes segments, and keeps each list's sums. */
#include "broker/log/segments.h"

#include "base/util/clock.h"

#include <unistd.h>

#define UNREADABLE_PATIENCE_MS 30000
#define SEGMENTS_PER_BUDGET 16
#define SEGMENTS_PER_LARGE_BUDGET 256
#define USUAL_SEGMENT_BYTES (UINT64_C(64) << 20)
#define LARGEST_SEGMENT_BYTES (UINT64_C(1) << 30)

uint64_t segment_target_bytes(const struct segment_list *list)
{
    uint64_t bytes = list->state.max_bytes / SEGMENTS_PER_BUDGET;
    if (bytes <= USUAL_SEGMENT_BYTES)
        return bytes;
    bytes = list->state.max_bytes / SEGMENTS_PER_LARGE_BUDGET;
    return min_u64(max_u64(bytes, USUAL_SEGMENT_BYTES), LARGEST_SEGMENT_BYTES);
}

struct segment *segment_new(struct segment_pool *pool, struct segment_file file, uint32_t secret)
{
    /* Always the lowest free slot, so that few pages of the shared table are ever touched. */
    size_t slot = 0;
    while (slot < LOG_SEGMENTS && pool->slots[slot].shared)
        slot++;
    if (slot == LOG_SEGMENTS)
        return NULL;
    struct segment *segment = &pool->slots[slot];
    segment->shared = &pool->table->segments[slot];
    segment->offsets = &pool->table->offsets[slot];
    segment->slot = (uint16_t)slot;
    segment->shared->file = file;
    segment->shared->secret = secret;
    segment->shared->is_damaged = false;
    segment->shared->last = file.last;
    segment->shared->length = 0;
    segment->offsets->count = 0;
    pool->used++;
    return segment;
}

void segment_free(struct segment_pool *pool, struct segment *segment)
{
    segment->shared->file.first = 0;
    *segment = (struct segment){0};
    pool->used--;
}

void segment_append_names(const struct segment *segment, struct buffer *names)
{
    log_names_append(names, segment_file_name(segment->shared->file, LOG_OFFSETS_SUFFIX));
    log_names_append(names, segment_name(segment));
}

int segment_open_scan(const struct segment *segment, int folder, uint64_t position,
                      struct log_scan *scan)
{
    int errnum = log_scan_open(scan, folder, segment_name(segment).text);
    scan->secret = segment->shared->secret;
    scan->offset = log_offsets_seek(segment->offsets, position);
    return errnum;
}

void segment_note_read_error(struct segment *segment)
{
    if (!segment->unreadable_since_ms)
        segment->unreadable_since_ms = clock_monotonic_ms();
}

bool segment_stays_unreadable(const struct segment *segment)
{
    return segment->unreadable_since_ms &&
           clock_monotonic_ms() >= segment->unreadable_since_ms + UNREADABLE_PATIENCE_MS;
}

size_t segment_list_count_through(const struct segment_list *list, uint64_t position)
{
    size_t low = 0;
    for (size_t high = list->committed_count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (list->segments[middle]->shared->file.first <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct segment *segment_list_find(const struct segment_list *list, uint64_t position)
{
    size_t count = segment_list_count_through(list, position);
    struct segment *segment = count > 0 ? list->segments[count - 1] : NULL;
    return segment && position <= segment->shared->last ? segment : NULL;
}

void segment_list_publish(struct segment_list *list)
{
    struct log_segment_order *order = log_segment_list_edit(list->shared);
    for (size_t i = 0; i < list->committed_count; i++)
        order->slots[i] = list->segments[i]->slot;
    order->count = (uint32_t)list->committed_count;
    log_segment_list_publish(list->shared);
}

void segment_list_close_file(struct segment_list *list)
{
    if (list->fd >= 0)
        close(list->fd);
    list->fd = -1;
}

void segment_list_close_scan(struct segment_list *list)
{
    log_scan_close(&list->scan);
    list->scanned = NULL;
    list->has_oldest = list->oldest_is_loaded = false;
}

void segment_list_replace(struct segment_list *list, struct segment_pool *pool, size_t index,
                          size_t count, struct segment *replacement)
{
    struct segment *removed[SEGMENTS_PER_REPLACEMENT];
    memcpy(removed, list->segments + index, count * sizeof(struct segment *));
    if (index + count == list->count) {
        segment_list_close_file(list);
        list->needs_new_segment = true;
    }
    size_t added = replacement ? 1 : 0;
    memmove(list->segments + index + added, list->segments + index + count,
            (list->count - index - count) * sizeof(struct segment *));
    list->count -= count - added;
    list->committed_count -= count - added;
    if (replacement) {
        list->segments[index] = replacement;
        list->file_bytes += replacement->shared->length;
        list->live_bytes += replacement->usage.live_bytes;
        list->live_events += replacement->usage.live_events;
    }
    segment_list_publish(list);

    for (size_t i = 0; i < count; i++) {
        list->file_bytes -= removed[i]->shared->length;
        list->live_bytes -= removed[i]->usage.live_bytes;
        list->live_events -= removed[i]->usage.live_events;
        if (removed[i] == list->scanned)
            segment_list_close_scan(list);
        segment_free(pool, removed[i]);
    }
}

void segment_add_record(struct segment_list *list, struct segment *segment,
                        const struct record *record, uint64_t offset)
{
    struct log_segment *shared = segment->shared;
    if (offset < shared->length)
        return;
    uint64_t end = offset + record->length;
    list->file_bytes += end - shared->length;
    log_offsets_add(segment->offsets, segment->capacity, record->position, offset);
    atomic_store_explicit(&shared->length, end, memory_order_release);
    if (record->position > shared->last)
        atomic_store_explicit(&shared->last, record->position, memory_order_release);
}

/* A touch matters only until the next one, and nobody releases it. If it counted, touches would
 * fill a class that keeps everything. The same goes for a durable stream's settings, for which the
 * topic table counts a fixed size. */
static bool counts_against_budget(const struct record *record)
{
    return record->kind != RECORD_TOUCH && record->kind != RECORD_SETTINGS &&
           record->kind != RECORD_FILLER;
}

void segment_count_record(struct segment_list *list, struct segment *segment,
                          const struct record *record)
{
    uint64_t bytes = counts_against_budget(record) ? record->length : 0;
    uint64_t events = record->kind == RECORD_EVENT;
    segment->usage.live_bytes += bytes;
    segment->usage.live_events += events;
    list->live_bytes += bytes;
    list->live_events += events;
}

void segment_uncount_record(struct segment_list *list, struct segment *segment,
                            const struct record *record)
{
    struct segment_usage *usage = &segment->usage;
    uint64_t bytes = counts_against_budget(record) ? min_u64(record->length, usage->live_bytes) : 0;
    uint64_t events = min_u64(record->kind == RECORD_EVENT, usage->live_events);
    usage->live_bytes -= bytes;
    usage->live_events -= events;
    list->live_bytes -= bytes;
    list->live_events -= events;
    if (record->kind != RECORD_FILLER)
        usage->has_garbage = segment->has_new_garbage = true;
}
