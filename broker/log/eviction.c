/* Evicts each segment list's oldest records when they exceed the list's age or size limit.
 *
 * Eviction goes one record at a time, and changes no segment. It reads the oldest record, notes its
 * topics in the eviction marks, and advances the list's `evicted_through` position. Once all of a
 * segment's records are evicted, its file is queued for deletion. */
#include "broker/log/writer_internal.h"

#include "base/os/logging.h"

#include <errno.h>
#include <stdatomic.h>

/* Evict when a list has this many segments, to leave room in its ring for those of one more
 * batch. */
#define MAX_SEGMENTS (LOG_SEGMENTS - 512)
/* Reading this many bytes costs about as much as evicting a small record. */
#define BYTES_PER_RECORD 1024
#define RETRY_US 100000

/* Advances `evicted_through` over records that cannot be read. Their topics are unknown, so gap
 * reports up to there become uncertain, unless a lost range already covers the position. */
static void evict_unreadable(struct log_writer *writer, struct segment_list *list, uint64_t through)
{
    if (through <= list->shared->evicted_through)
        return;
    if (!log_shared_in_lost_range(writer->shared, through))
        log_shared_mark_uncertain(writer->shared, through);
    list->shared->evicted_through = through;
}

static void discard_first_segment(struct log_writer *writer, struct segment_list *list)
{
    uint64_t index = list->shared->first_segment;
    struct log_name name = segment_file_name(writer, list, index);
    buffer_append(&writer->files_to_delete, &name, sizeof name);
    log_scan_close(&list->scan);
    list->file_bytes -= segment_at(list, index)->length;
    if (index + 1 == list->shared->end_segment) {
        evict_unreadable(writer, list, list->state.last);
        list->events = 0;
    }
    if (index + 1 == list->end_segment)
        segment_list_close_file(list);
    list->shared->first_segment = index + 1;
    writer->checkpoint_version++;
}

static int scan_first_segment(struct log_writer *writer, struct segment_list *list)
{
    uint64_t index = list->shared->first_segment;
    int errnum = 0;
    if (list->scan.fd < 0)
        errnum =
            log_scan_open(&list->scan, writer->folder, segment_file_name(writer, list, index).text);
    while (!errnum) {
        errnum = log_scan_find(&list->scan, segment_at(list, index)->length, &list->oldest);
        if (!errnum && list->oldest.position > list->shared->evicted_through)
            break;
        if (!errnum)
            list->scan.offset += list->oldest.length;
    }
    return errnum;
}

/* Loads the oldest retained record, and discards the segments before it. Returns false if there is
 * no such record, or if it cannot be read at the moment. */
static bool read_oldest(struct log_writer *writer, struct segment_list *list)
{
    list->has_oldest = false;
    while (list->shared->first_segment < list->shared->end_segment) {
        int errnum = scan_first_segment(writer, list);
        if (!errnum) {
            list->has_oldest = list->oldest_is_loaded = true;
            return true;
        }
        const struct log_segment *segment = segment_at(list, list->shared->first_segment);
        if (errnum == EMFILE || errnum == ENFILE || errnum == ENOMEM ||
            segment->written != segment->length)
            return false;
        if (errnum != ENODATA)
            logging_error("history: cannot read %s, so its events are dropped: %s",
                          segment_file_name(writer, list, list->shared->first_segment).text,
                          strerror(errnum));
        discard_first_segment(writer, list);
    }
    return false;
}

static bool evict_oldest(struct log_writer *writer, struct segment_list *list)
{
    if (!list->oldest_is_loaded && !read_oldest(writer, list))
        return false;
    const struct record *record = &list->oldest;
    struct log_shared *shared = writer->shared;
    evict_unreadable(writer, list, record->previous);
    if (record_is_entry(record)) {
        eviction_marks_add(&shared->eviction_marks, record->topics, record->position);
        if (shared->last_evicted_entry < record->position)
            atomic_store_explicit(&shared->last_evicted_entry, record->position,
                                  memory_order_release);
    }
    atomic_store_explicit(&list->shared->evicted_through, record->position, memory_order_release);
    if (record->kind == RECORD_EVENT && list->events > 0)
        list->events--;
    if (writer->observer.evicted)
        writer->observer.evicted(writer->observer.context, record);
    list->scan.offset += record->length;
    return read_oldest(writer, list);
}

void log_evict_through(struct log_writer *writer, struct segment_list *list, uint64_t position)
{
    bool more = read_oldest(writer, list);
    while (more && list->oldest.position <= position)
        more = evict_oldest(writer, list);
    evict_unreadable(writer, list, position);
}

static uint64_t retained_bytes(const struct segment_list *list)
{
    return list->file_bytes - (list->scan.fd >= 0 ? list->scan.offset : 0);
}

/* Returns the wall time at which the oldest record must be evicted, or 0 if the list is over its
 * size limit. */
static uint64_t eviction_time_us(const struct segment_list *list)
{
    /* The first segment's file stays on disk even when nearly all of it is evicted. So keep one
     * segment's worth below the limit. The newest event is kept even if it does not fit. */
    uint64_t room = list->state.max_bytes - segment_target_bytes(list);
    if (list->oldest.position == list->newest_event)
        room += list->newest_event_bytes;
    if (retained_bytes(list) > room ||
        list->end_segment - list->shared->first_segment > MAX_SEGMENTS)
        return 0;
    return list->oldest.time_us + list->state.max_age_ms * 1000;
}

/* Returns the wall time at which the list next needs eviction. */
static uint64_t evict_from_list(struct log_writer *writer, struct segment_list *list,
                                uint64_t now_us, size_t budget, bool *changed)
{
    uint64_t evicted_through = list->shared->evicted_through;
    bool more = list->has_oldest || read_oldest(writer, list);
    for (size_t spent = 0; more && spent < budget && eviction_time_us(list) <= now_us;) {
        spent += 1 + list->oldest.length / BYTES_PER_RECORD;
        more = evict_oldest(writer, list);
    }
    if (log_scan_shrink(&list->scan))
        list->oldest_is_loaded = false;
    *changed = *changed || list->shared->evicted_through != evicted_through;
    if (more)
        return eviction_time_us(list);
    return list->file_bytes > 0 ? now_us + RETRY_US : UINT64_MAX;
}

bool log_writer_evict(struct log_writer *writer, uint64_t now_us, size_t budget)
{
    bool changed = false;
    writer->eviction_due_us = UINT64_MAX;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        if (writer->lists[i].file_bytes == 0)
            continue;
        uint64_t due_us = evict_from_list(writer, &writer->lists[i], now_us, budget, &changed);
        if (due_us < writer->eviction_due_us)
            writer->eviction_due_us = due_us;
    }
    return changed || writer->files_to_delete.length > 0;
}

uint64_t log_writer_eviction_due_us(const struct log_writer *writer)
{
    return writer->eviction_due_us;
}

void log_writer_take_files_to_delete(struct log_writer *writer, struct buffer *names)
{
    if (writer->files_to_delete.length == 0 && !writer->files_to_delete.failed)
        return;
    /* Save the evicted positions in the head file first, or recovery after a crash would report the
     * deleted segments as lost. If that write fails, delete them anyway: the disk may be full, and
     * the only cost is an uncertain gap. */
    uint64_t lasts[LOG_SEGMENT_LISTS];
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        lasts[i] = writer->lists[i].state.last;
    (void)log_head_write(writer, writer->shared->committed, lasts);
    buffer_append_text(names, buffer_text(&writer->files_to_delete));
    buffer_clear(&writer->files_to_delete);
}

struct log_usage log_writer_usage(const struct log_writer *writer)
{
    struct log_usage usage = {.events_ever = writer->events_ever};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        const struct segment_list *list = &writer->lists[i];
        usage.events += list->events;
        usage.bytes += retained_bytes(list);
        if (list->has_oldest && (usage.oldest_us == 0 || list->oldest.time_us < usage.oldest_us))
            usage.oldest_us = list->oldest.time_us;
    }
    return usage;
}
