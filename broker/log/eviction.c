/* Evicts the oldest records of each segment list, one by one, when they exceed the list's age or
 * size limit. Eviction only advances the list's `evicted_through`. A segment's file is removed once
 * eviction has passed all of it, unless the owner kept one of its records. Compaction deals with
 * such a segment. */
#include "broker/log/writer_internal.h"

#include "base/os/degradation.h"

#include <errno.h>

/* These leave room for the segments of one batch. */
#define MAX_SEGMENTS_PER_LIST (LOG_SEGMENTS_PER_LIST - 512)
#define MAX_SEGMENTS (LOG_SEGMENTS - 512)
/* Reading this many bytes costs about as much as evicting a small record. */
#define BYTES_PER_RECORD 1024
#define RETRY_US 100000

/* Advances eviction over records that cannot be read. */
static void evict_unreadable(struct log_writer *writer, struct segment_list *list, uint64_t through)
{
    uint64_t evicted_through = list->shared->evicted_through;
    list->swept = max_u64(list->swept, through);
    if (through <= evicted_through)
        return;
    if (log_shared_in_lost_range(writer->shared, through)) {
        /* The loss is known. */
    } else if (writer->is_recovered) {
        log_add_lost_range(writer, evicted_through + 1, through);
    } else {
        /* They were evicted before a crash, which lost the record of their topics. */
        log_shared_mark_uncertain(writer->shared, through);
    }
    list->shared->evicted_through = through;
}

void log_retire_segments(struct log_writer *writer, struct segment_list *list)
{
    size_t retired_before = writer->retired_files.length;
    for (size_t i = 0; i < list->committed_count;) {
        const struct segment *segment = list->segments[i];
        if (segment->shared->last > list->swept)
            break;
        if (segment->usage.has_kept || segment->is_being_copied ||
            (segment->written != segment->shared->length && i + 1 == list->committed_count)) {
            i++;
            continue;
        }
        segment_append_names(segment, &writer->retired_files);
        segment_list_replace(list, &writer->pool, i, 1, NULL);
        writer->checkpoint_version++;
    }
    if (writer->retired_files.length > retired_before && writer->is_recovered)
        log_request_point(writer);
}

/* The first segment with a position that eviction has not passed, or NULL. */
static struct segment *next_segment(const struct segment_list *list)
{
    size_t index = segment_list_count_through(list, list->swept);
    for (index -= index > 0; index < list->committed_count; index++)
        if (list->segments[index]->shared->last > list->swept)
            return list->segments[index];
    return NULL;
}

/* The segment's records up to `missing` could not be read. Returns false if eviction should wait
 * for the error to pass. */
static bool accept_damage(struct log_writer *writer, struct segment_list *list,
                          struct segment *segment, uint64_t missing, int errnum)
{
    if (log_shared_in_lost_range(writer->shared, missing))
        return true;
    if (errnum == 0 || errnum == ENODATA)
        errnum = list->scan.read_error;
    if (errnum && errnum != ENOENT && !segment_stays_unreadable(segment)) {
        segment_note_read_error(segment);
        segment->needs_check = !segment->needs_repair;
        segment_list_close_scan(list);
        return false;
    }
    degradation_report(DEGRADED_HISTORY_DAMAGED, "eviction skipped part of %s: %s",
                       segment_name(segment).text, errnum ? strerror(errnum) : "bad checksum");
    return true;
}

static int scan_segment(struct log_writer *writer, struct segment_list *list,
                        struct segment *segment)
{
    int errnum = 0;
    if (list->scanned != segment) {
        segment_list_close_scan(list);
        errnum = segment_open_scan(segment, writer->folder, list->swept + 1, &list->scan);
        list->scanned = errnum ? NULL : segment;
    }
    while (!errnum) {
        errnum = log_scan_find(&list->scan, segment->shared->length, &list->oldest);
        if (!errnum && list->oldest.position > list->swept)
            break;
        if (!errnum)
            list->scan.offset += list->oldest.length;
    }
    return errnum;
}

/* Reads the oldest record that eviction has not passed, and removes the files before it. Returns
 * false if there is none, or if it cannot be read just now. */
static bool read_oldest(struct log_writer *writer, struct segment_list *list)
{
    list->has_oldest = false;
    struct segment *segment = list->scanned;
    for (;; segment = NULL) {
        if (!segment || segment->shared->last <= list->swept) {
            log_retire_segments(writer, list);
            segment = next_segment(list);
        }
        if (!segment)
            return false;
        int errnum = scan_segment(writer, list, segment);
        if (log_error_is_shortage(errnum))
            return false;
        uint64_t missing = errnum ? segment->shared->last : list->oldest.previous;
        if (missing > list->swept && missing >= segment->shared->file.first &&
            !accept_damage(writer, list, segment, missing, errnum))
            return false;
        if (!errnum) {
            list->has_oldest = list->oldest_is_loaded = true;
            return true;
        }
        evict_unreadable(writer, list, missing);
    }
}

static enum log_eviction ask_owner(struct log_writer *writer, const struct record *record)
{
    const struct log_observer *observer = &writer->observer;
    if (record->kind == RECORD_FILLER)
        return LOG_RELEASED_BEFORE;
    return observer->evict ? observer->evict(observer->context, record) : LOG_EVICTED;
}

static void note_evicted_entry(struct log_writer *writer, const struct record *record)
{
    struct log_shared *shared = writer->shared;
    if (writer->marks)
        eviction_marks_add(writer->marks, record->topics, record->position);
    if (shared->last_evicted_entry < record->position)
        atomic_store_explicit(&shared->last_evicted_entry, record->position, memory_order_release);
}

/* Returns false if no further record can be evicted just now. */
static bool evict_oldest(struct log_writer *writer, struct segment_list *list)
{
    if (!list->oldest_is_loaded && !read_oldest(writer, list))
        return false;
    const struct record *record = &list->oldest;
    evict_unreadable(writer, list, record->previous);
    enum log_eviction decision = ask_owner(writer, record);
    if (decision == LOG_EVICT_LATER)
        return false;
    if (decision == LOG_KEPT) {
        list->scanned->usage.has_kept = list->state.holds_kept = true;
        list->shared->holds_kept = true;
    } else if (decision == LOG_EVICTED) {
        segment_uncount_record(list, list->scanned, record);
        if (record_is_event_or_end(record))
            note_evicted_entry(writer, record);
    }
    list->swept = record->position;
    if (list->shared->evicted_through < record->position)
        atomic_store_explicit(&list->shared->evicted_through, record->position,
                              memory_order_release);
    list->scan.offset += record->length;
    return read_oldest(writer, list);
}

void log_evict_through(struct log_writer *writer, struct segment_list *list, uint64_t position)
{
    bool more = read_oldest(writer, list);
    while (more && list->oldest.position <= position)
        more = evict_oldest(writer, list);
    const struct segment *rest = next_segment(list);
    bool was_put_off = list->has_oldest ? list->oldest.position <= position : rest != NULL;
    if (!was_put_off)
        evict_unreadable(writer, list, position);
}

void log_apply_keep(struct log_writer *writer, struct segment_list *list)
{
    list->shared->keeps = list->state.keep != KEEP_RECENT;
    if (!writer->is_recovered) {
        list->state.holds_kept = list->state.holds_kept || list->state.keep == KEEP_LATEST;
        list->shared->holds_kept = list->state.holds_kept;
        return;
    }
    bool has_kept = false;
    for (size_t i = 0; i < list->count; i++) {
        has_kept = has_kept || list->segments[i]->usage.has_kept;
        if (list->state.keep == KEEP_RECENT)
            list->segments[i]->usage.has_kept = false;
    }
    if (has_kept && list->state.keep == KEEP_RECENT) {
        /* Eviction starts again from the oldest record that was kept. */
        segment_list_close_scan(list);
        list->swept = 0;
    }
    list->state.holds_kept =
        has_kept || list->state.keep == KEEP_LATEST || list->swept < list->shared->evicted_through;
    list->shared->holds_kept = list->state.holds_kept;
}

static uint64_t used_bytes(const struct segment_list *list)
{
    return list->live_bytes + list->committed_count * LOG_FILE_HEADER_BYTES;
}

static bool has_too_many_files(const struct log_writer *writer, const struct segment_list *list)
{
    return list->count > MAX_SEGMENTS_PER_LIST ||
           (writer->pool.used > MAX_SEGMENTS && list->count > MAX_SEGMENTS / LOG_SEGMENT_LISTS);
}

static uint64_t expiry_us(const struct log_writer *writer, const struct segment_list *list)
{
    return time_bounds_apply(&writer->time_bounds, list->oldest.position, list->oldest.time_us) +
           list->state.max_age_ms * 1000;
}

/* The wall time at which the oldest record must be evicted, which is 0 if the list is too large. */
static uint64_t eviction_time_us(const struct log_writer *writer, const struct segment_list *list)
{
    const struct record *oldest = &list->oldest;
    /* If the index has to be rebuilt, only this record keeps the deleted events hidden. */
    if (list->state.keep == KEEP_ALL ||
        (oldest->kind == RECORD_DELETE && oldest->position > writer->erased_through))
        return UINT64_MAX;
    /* The first file may be nearly all evicted, and still counts against the budget. */
    uint64_t room = list->state.max_bytes - segment_target_bytes(list);
    if (oldest->position == list->newest_event)
        room += list->newest_event_bytes;
    return used_bytes(list) > room || has_too_many_files(writer, list) ? 0
                                                                       : expiry_us(writer, list);
}

/* Evicts the oldest record, unless the owner makes room with another. Returns false if nothing more
 * can be done just now. */
static bool evict_one(struct log_writer *writer, struct segment_list *list, uint64_t now_us,
                      size_t *spent)
{
    const struct log_observer *observer = &writer->observer;
    enum log_room room = LOG_ROOM_EVICT_OLDEST;
    if (writer->config->tenants.topics && observer->make_room && expiry_us(writer, list) > now_us &&
        !has_too_many_files(writer, list)) {
        if (!list->oldest_is_loaded && !read_oldest(writer, list))
            return false;
        room = observer->make_room(observer->context, &list->oldest, spent);
    }
    *spent += 1 + (room == LOG_ROOM_EVICT_OLDEST ? list->oldest.length / BYTES_PER_RECORD : 0);
    return room == LOG_ROOM_EVICT_OLDEST ? evict_oldest(writer, list) : room == LOG_ROOM_WORKED;
}

/* Returns the wall time at which the list next needs eviction. */
static uint64_t evict_from_list(struct log_writer *writer, struct segment_list *list,
                                uint64_t now_us, size_t budget)
{
    bool more = list->has_oldest || read_oldest(writer, list);
    for (size_t spent = 0; more && spent < budget && eviction_time_us(writer, list) <= now_us;)
        more = evict_one(writer, list, now_us, &spent);
    if (log_scan_shrink(&list->scan))
        list->oldest_is_loaded = false;
    if (more)
        return eviction_time_us(writer, list);
    return next_segment(list) ? now_us + RETRY_US : UINT64_MAX;
}

bool log_writer_evict(struct log_writer *writer, uint64_t now_us, size_t budget)
{
    bool changed = false;
    uint64_t due_us = UINT64_MAX;
    time_bounds_check(&writer->time_bounds, writer->shared->committed, now_us);
    for (uint32_t used = writer->shared->lists_used; used; used &= used - 1) {
        struct segment_list *list = &writer->lists[__builtin_ctz(used)];
        uint64_t swept = list->swept;
        due_us = min_u64(due_us, evict_from_list(writer, list, now_us, budget));
        changed = changed || list->swept != swept;
    }
    writer->eviction_due_us = due_us;
    return changed || writer->files_to_delete.length > 0;
}

uint64_t log_writer_eviction_due_us(const struct log_writer *writer)
{
    return writer->eviction_due_us;
}

bool log_writer_is_ahead_of(const struct log_writer *writer, uint64_t now_us)
{
    return time_bounds_are_ahead(&writer->time_bounds, now_us);
}

void log_writer_release(struct log_writer *writer, const struct record *record)
{
    struct segment_list *list = &writer->lists[record->list_index];
    struct segment *segment = segment_list_find(list, record->position);
    if (segment)
        segment_uncount_record(list, segment, record);
}

void log_writer_take_files_to_delete(struct log_writer *writer, struct buffer *names)
{
    if (!writer->observer.point_wanted) {
        buffer_append_text(&writer->files_to_delete, buffer_text(&writer->retired_files));
        buffer_clear(&writer->retired_files);
    }
    if (writer->holds_files ||
        (writer->files_to_delete.length == 0 && !writer->files_to_delete.failed))
        return;
    buffer_append_text(names, buffer_text(&writer->files_to_delete));
    buffer_clear(&writer->files_to_delete);
    /* Write the head first, or a crash would make these files look lost rather than evicted. If
     * that fails, the disk space is needed all the more, and the only cost is an uncertain gap. */
    (void)log_head_write(writer, writer->shared->committed, NULL);
}

uint64_t log_writer_live_bytes(const struct log_writer *writer, unsigned list_index)
{
    return writer->lists[list_index].live_bytes;
}

struct log_usage log_writer_usage(const struct log_writer *writer)
{
    struct log_usage usage = {.events_ever = writer->events_ever};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        const struct segment_list *list = &writer->lists[i];
        usage.events += list->live_events;
        usage.bytes += list->live_bytes;
        if (list->has_oldest && (usage.oldest_us == 0 || list->oldest.time_us < usage.oldest_us))
            usage.oldest_us = list->oldest.time_us;
    }
    return usage;
}
