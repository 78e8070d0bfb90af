/* Rebuilds the writer's state from the history folder at start-up, also after a crash or damage.
 * Recovery finds the end of the log, and then replays the records after the last point in order of
 * position. Without a point it replays all of them, which is also how a format 1 folder is
 * migrated.
 *
 * A position that no file holds was evicted, dropped by compaction, or lost. Each record names the
 * previous record of its list, and the head file names each list's last record, which is enough to
 * tell these apart. Lost positions become lost ranges, which subscribers see as gaps.
 *
 * Damaged bytes stay in their files, because every reader skips them in the same way. Only bytes
 * after the end of the log are truncated. */
#include "broker/log/startup/cursors.h"

#include "base/os/degradation.h"
#include "base/os/logging.h"
#include "base/util/clock.h"

#include <errno.h>
#include <inttypes.h>

struct recovery {
    struct log_writer *writer;
    struct log_head *head;
    /* The head file reflects every commit: either the machine has not restarted since it was
     * written, or the log was closed cleanly. */
    bool head_is_exact;
    uint64_t replay_after[LOG_SEGMENT_LISTS];
    uint64_t thinned_through; /* up to here, eviction or compaction may have removed positions */
    uint64_t end;             /* the log's last position */
    uint64_t lost_positions;  /* that this recovery found */
    struct cursors cursors;
};

/* Extends the log over records that follow the last known commit, as far as they form complete
 * publications. If the head file is exact, none of these records was acknowledged, so it is safe to
 * stop at the first missing position. */
static void find_end(struct recovery *recovery)
{
    struct cursors *cursors = &recovery->cursors;
    uint64_t position = recovery->end;
    uint64_t after[LOG_SEGMENT_LISTS];
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        after[i] = position;
    cursors_open(cursors, after);
    for (struct cursor *at; (at = cursors_earliest(cursors)); cursors_advance(cursors, at)) {
        if (recovery->head_is_exact && at->next.position != position + 1)
            break;
        position = at->next.position;
        if (!at->next.continues)
            recovery->end = position;
    }
    cursors_close(cursors);
}

static void add_lost_range(struct recovery *recovery, uint64_t first, uint64_t last)
{
    struct log_lost_range known;
    if (first > last || (log_shared_next_lost_range(recovery->writer->shared, first - 1, &known) &&
                         known.first <= first && known.last >= last))
        return;
    recovery->lost_positions += last - first + 1;
    log_add_lost_range(recovery->writer, first, last);
}

/* No file holds the positions from `first` to `last`. Adds lost ranges for those that neither
 * eviction nor compaction explains. */
static void find_lost_ranges(struct recovery *recovery, uint64_t first, uint64_t last)
{
    if (first > last)
        return;
    add_lost_range(recovery, max_u64(first, recovery->thinned_through + 1), last);
    for (uint32_t used = recovery->writer->shared->lists_used; used; used &= used - 1) {
        int i = __builtin_ctz(used);
        const struct cursor *cursor = &recovery->cursors.of_list[i];
        uint64_t last_written =
            cursor->has_next ? cursor->next.previous : recovery->head->lists[i].last;
        uint64_t accounted = max_u64(cursor->passed, recovery->head->evicted_through[i]);
        add_lost_range(recovery, max_u64(first, accounted + 1), min_u64(last_written, last));
    }
}

/* Where eviction has passed, a missing record looks evicted even if it was kept. Only the point
 * that was refused shows such a loss. */
static void find_lost_kept_records(struct recovery *recovery)
{
    const struct log_head *head = recovery->head;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        uint64_t first = recovery->writer->lists[i].damaged_from;
        if (first > 0 && (!head->is_present || head->lists[i].holds_kept))
            add_lost_range(recovery, first, head->evicted_through[i]);
    }
}

/* The head file holds the last epoch, so its ids can be restored even if all its records are
 * lost. */
static void restore_last_epoch(struct recovery *recovery, uint64_t through)
{
    const struct log_epoch *epoch = &recovery->head->epoch;
    if (epoch->position > 0 && epoch->position <= through)
        log_shared_assign_id(recovery->writer->shared, epoch->position, epoch->id);
}

static void replay_record(struct recovery *recovery, struct cursor *cursor)
{
    struct log_writer *writer = recovery->writer;
    const struct log_observer *observer = &writer->observer;
    const struct record *record = &cursor->next;
    if (observer->added && record->kind != RECORD_FILLER &&
        !observer->added(observer->context, record)) {
        recovery->cursors.errnum = ENOMEM;
        return;
    }
    restore_last_epoch(recovery, record->position);
    segment_add_record(cursor->list, cursor_segment(cursor), record, cursor->scan.offset);
    log_apply_committed(writer, cursor_segment(cursor), record);
}

static void replay(struct recovery *recovery)
{
    struct cursors *cursors = &recovery->cursors;
    uint64_t position = recovery->writer->resumed_at;
    cursors->is_loading = true;
    cursors_open(cursors, recovery->replay_after);
    for (struct cursor *at; (at = cursors_earliest(cursors)); cursors_advance(cursors, at)) {
        if (at->next.position > recovery->end) {
            logging_warning("history: dropped an unfinished write, from position %" PRIu64 " on",
                            at->next.position);
            break;
        }
        if (at->next.position <= position)
            continue;
        find_lost_ranges(recovery, position + 1, at->next.position - 1);
        position = at->next.position;
        replay_record(recovery, at);
    }
    if (!cursors->errnum)
        find_lost_ranges(recovery, position + 1, recovery->end);
    restore_last_epoch(recovery, recovery->end);
    cursors_close(cursors);
}

/* Marks whatever follows the list's last record as uncommitted, so that log_truncate_uncommitted
 * removes it. */
static void mark_tail_for_truncation(struct segment_list *list)
{
    while (list->committed_count > 0 &&
           list->segments[list->committed_count - 1]->shared->length == 0)
        list->committed_count--;
    segment_list_publish(list);
    for (size_t i = 0; i < list->committed_count; i++) {
        struct segment *segment = list->segments[i];
        segment->needs_sync = segment->saved_length != segment->shared->length;
        list->state.last = max_u64(list->state.last, segment->shared->last);
        if (i + 1 < list->committed_count)
            segment->written = segment->shared->length;
    }
    list->appended = list->state.last;
    list->needs_truncate = list->needs_sync = true;
}

static void prepare_segments(struct recovery *recovery, struct segment_list *list)
{
    struct log_writer *writer = recovery->writer;
    for (size_t i = 0; i < list->count; i++) {
        struct segment *segment = list->segments[i];
        struct segment_file file = segment->shared->file;
        segment->capacity = max_u64(segment->capacity, segment_target_bytes(list));
        recovery->end = max_u64(recovery->end, segment->shared->last);
        recovery->thinned_through = max_u64(recovery->thinned_through, file.last);
        /* Recovery may shorten the segment, which would make its offsets file wrong. */
        if (segment->saved_length == 0)
            log_names_append(&writer->files_to_delete, segment_file_name(file, LOG_OFFSETS_SUFFIX));
    }
    segment_list_publish(list);
}

static void prepare_list(struct recovery *recovery, size_t index, bool holds_kept)
{
    struct log_writer *writer = recovery->writer;
    struct segment_list *list = &writer->lists[index];
    uint64_t *evicted_through = &recovery->head->evicted_through[index];
    *evicted_through = max_u64(*evicted_through, list->shared->evicted_through);
    list->state.last = max_u64(list->state.last, *evicted_through);
    /* A new record must never get a position that counts as written or evicted. */
    recovery->end = max_u64(recovery->end, list->state.last);
    recovery->thinned_through = max_u64(recovery->thinned_through, *evicted_through);
    /* Without a point, the owner learns which records were kept by seeing them evicted again. */
    if (!writer->is_resumed)
        list->swept = holds_kept ? 0 : list->shared->evicted_through;
    recovery->replay_after[index] = writer->is_resumed ? writer->resumed_at : list->swept;
    prepare_segments(recovery, list);
}

static void prepare(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    struct log_shared *shared = writer->shared;
    const struct log_head *head = recovery->head;
    recovery->head_is_exact =
        head->is_present && !head->is_backup &&
        (head->closed || memcmp(head->boot_id, writer->boot_id, BOOT_ID_BYTES) == 0);
    recovery->end = max_u64(max_u64(head->committed, shared->committed), writer->resumed_at);
    shared->committed = writer->resumed_at;
    if (!writer->is_resumed && !writer->checkpoint_has_marks)
        log_shared_mark_uncertain(shared, shared->last_evicted_entry);

    log_writer_configure(writer, writer->config);
    for (uint32_t used = shared->lists_used; used; used &= used - 1) {
        size_t i = (size_t)__builtin_ctz(used);
        bool may_hold_kept = writer->has_format2_files && writer->lists[i].state.holds_kept;
        prepare_list(recovery, i, head->is_present ? head->lists[i].holds_kept : may_hold_kept);
    }
    (void)log_files_delete(writer->folder, buffer_text(&writer->files_to_delete));
    buffer_clear(&writer->files_to_delete);
}

/* After a power cut, or in a backup, acknowledged events may be missing from the end of the log.
 * One lost position represents them all. It gets an id in the new epoch, which none of those events
 * had. */
static void mark_tail_uncertain(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    logging_warning(
        "history: %s; subscribers that resume get a gap",
        recovery->head->is_backup
            ? "this is a backup, which lacks any later events"
            : "the log was not closed, and its last events may not have reached the disk");
    uint64_t position = ++recovery->end;
    log_add_lost_range(writer, position, position);
    log_shared_assign_id(writer->shared, position, (struct event_id){writer->epoch, position});
}

/* The head is about to say that every event was synced, which must hold for those of the last run
 * too. */
static void sync_earlier_events(struct log_writer *writer)
{
    struct buffer names = {0};
    log_writer_take_unsynced(writer, false, &names);
    if (names.failed || log_files_sync(writer->folder, buffer_text(&names)) != 0) {
        log_writer_sync_failed(writer, buffer_text(&names));
        writer->always_synced = false;
    }
    buffer_free(&names);
}

static void mark_head_open(struct log_writer *writer)
{
    if (log_head_stays_open(writer)) {
        /* The first write syncs it, unless log_writer_take_over makes that unnecessary. */
        (void)log_head_write(writer, writer->shared->committed, NULL);
        /* The last run may have created a segment since it synced the folder. */
        writer->folder_changed = true;
        return;
    }
    if (writer->always_synced)
        sync_earlier_events(writer);
    (void)log_head_sync(writer, false);
}

/* Evicts what would have been evicted had the broker kept running, and updates the files to match.
 * A full disk does not prevent the start: the first write tries again and reports the error. */
static void finish(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    writer->shared->committed = writer->appended = recovery->end;
    writer->format2_from = min_u64(writer->format2_from, recovery->end + 1);
    for (uint32_t used = writer->shared->lists_used; used; used &= used - 1)
        mark_tail_for_truncation(&writer->lists[__builtin_ctz(used)]);
    (void)log_truncate_uncommitted(writer);
    for (uint32_t used = writer->shared->lists_used; used; used &= used - 1) {
        struct segment_list *list = &writer->lists[__builtin_ctz(used)];
        uint64_t evicted_through = recovery->head->evicted_through[__builtin_ctz(used)];
        if (!writer->is_resumed || evicted_through > list->shared->evicted_through)
            log_evict_through(writer, list, evicted_through);
    }
    writer->is_recovered = true;
    log_writer_configure(writer, writer->config);
    struct log_observer observer = writer->observer;
    writer->observer.point_wanted = NULL; /* the owner is asked at the first tick */
    log_writer_evict(writer, clock_wall_us(), SIZE_MAX);
    writer->observer = observer;
    mark_head_open(writer);
}

bool log_writer_recover(struct log_writer *writer, const struct log_observer *observer,
                        struct error *error)
{
    struct recovery recovery = {
        .writer = writer, .head = &writer->head_at_start, .cursors.writer = writer};
    bool was_used =
        recovery.head->is_present || writer->has_checkpoint || writer->shared->lists_used != 0;
    if (observer)
        writer->observer = *observer;
    if (was_used && !writer->has_format2_files)
        logging_info("history: migrating %s to format %d, which release 1 cannot open",
                     writer->config->history.dir, LOG_FORMAT_VERSION);
    prepare(&recovery);
    find_end(&recovery);
    replay(&recovery);
    find_lost_kept_records(&recovery);
    if (recovery.cursors.errnum)
        return error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot read %s: %s",
                         writer->config->history.dir, strerror(recovery.cursors.errnum));
    if (recovery.lost_positions > 0)
        degradation_report(DEGRADED_HISTORY_DAMAGED,
                           "up to %" PRIu64 " records are missing or were dropped; subscribers "
                           "that cross them get a gap",
                           recovery.lost_positions);
    /* A node of a cluster needs no such gap, because it reads the missing events from Redis
     * again. */
    if (was_used && !recovery.head_is_exact && !recovery.head->always_synced &&
        !writer->shared->clustered)
        mark_tail_uncertain(&recovery);
    finish(&recovery);
    return true;
}
