/* Rebuilds the writer's state from the history folder at start-up, also after a crash or damage.
 *
 * Recovery reads the head file and the checkpoint, finds the end of the log, and then replays the
 * records of all segment lists in order of position.
 *
 * A position that no file holds was either evicted or lost. Each record names the previous record
 * of its list, and the head file names each list's last record, which is enough to tell the two
 * cases apart. Lost positions become lost ranges, which subscribers see as gaps.
 *
 * Damaged bytes stay in their files, because every reader skips them in the same way. Only bytes
 * after the end of the log are truncated. */
#include "broker/log/writer_internal.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "shm/log/merge.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Recovery's place in one segment list. */
struct cursor {
    struct segment_list *list;
    uint64_t segment;
    struct log_scan scan;
    bool has_next;
    struct record next;
    uint64_t passed;                    /* the position of the last record read or evicted */
    uint64_t kept_segments, kept_bytes; /* where the last record that is kept ends */
};

struct recovery {
    struct log_writer *writer;
    struct log_head head;
    /* The head file reflects every commit: either the machine has not restarted since it was
     * written, or the log was closed cleanly. */
    bool head_is_exact;
    uint64_t highest_evicted_through;
    uint64_t end; /* the log's last position */
    bool quiet;
    int errnum;
    struct buffer lost_ranges; /* struct log_lost_range, in any order */
    struct cursor cursors[LOG_SEGMENT_LISTS];
};

static void leave_segment(struct recovery *recovery, struct cursor *cursor, int errnum)
{
    struct log_name name = segment_file_name(recovery->writer, cursor->list, cursor->segment);
    if (errnum != ENODATA && errnum != EIO)
        recovery->errnum = errnum;
    else if (errnum == EIO && !recovery->quiet)
        logging_warning("history: dropped %s from byte %" PRIu64 " on: %s", name.text,
                        cursor->scan.offset, strerror(errnum));
    else if (cursor->scan.damaged_bytes > 0 && !recovery->quiet)
        logging_warning("history: dropped %" PRIu64 " torn or corrupt bytes of %s",
                        cursor->scan.damaged_bytes, name.text);
    log_scan_close(&cursor->scan);
    cursor->segment++;
}

static void look_ahead(struct recovery *recovery, struct cursor *cursor)
{
    struct log_writer *writer = recovery->writer;
    struct segment_list *list = cursor->list;
    while (!cursor->has_next && cursor->segment < list->end_segment && !recovery->errnum) {
        int errnum = 0;
        if (cursor->scan.fd < 0)
            errnum = log_scan_open(&cursor->scan, writer->folder,
                                   segment_file_name(writer, list, cursor->segment).text);
        if (!errnum)
            errnum = log_scan_find(&cursor->scan, segment_at(list, cursor->segment)->length,
                                   &cursor->next);
        if (errnum)
            leave_segment(recovery, cursor, errnum);
        else if (cursor->next.position > cursor->passed &&
                 cursor->next.list_index == list - writer->lists)
            cursor->has_next = true;
        else
            cursor->scan.offset += cursor->next.length;
    }
}

/* Moves each cursor to its list's first record after the position `after`. */
static void rewind_cursors(struct recovery *recovery, uint64_t after)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct cursor *cursor = &recovery->cursors[i];
        struct segment_list *list = &recovery->writer->lists[i];
        log_scan_close(&cursor->scan);
        bool used = recovery->writer->shared->lists_used >> i & 1;
        *cursor = (struct cursor){.list = list, .scan.fd = -1};
        cursor->passed = max_u64(after, used ? list->shared->evicted_through : 0);
        while (cursor->segment + 1 < list->end_segment &&
               segment_at(list, cursor->segment + 1)->first <= after)
            cursor->segment++;
        look_ahead(recovery, cursor);
    }
}

static const struct record *peek(const void *context, int list_index)
{
    const struct recovery *recovery = context;
    const struct cursor *cursor = &recovery->cursors[list_index];
    return cursor->has_next ? &cursor->next : NULL;
}

/* Returns the cursor that holds the log's next record, or NULL at the end or after an error. */
static struct cursor *earliest(struct recovery *recovery)
{
    int list_index = log_merge_earliest(recovery->writer->shared->lists_used, peek, recovery);
    return list_index < 0 || recovery->errnum ? NULL : &recovery->cursors[list_index];
}

static void advance(struct recovery *recovery, struct cursor *cursor)
{
    cursor->passed = cursor->next.position;
    cursor->scan.offset += cursor->next.length;
    cursor->has_next = false;
    look_ahead(recovery, cursor);
}

/* Extends the log over records that follow the last known commit, as far as they form complete
 * publications. If the head file is exact, none of these records was acknowledged, so it is safe to
 * stop at the first missing position. */
static void find_end(struct recovery *recovery)
{
    uint64_t position = recovery->end;
    recovery->quiet = true;
    rewind_cursors(recovery, position);
    for (struct cursor *cursor; (cursor = earliest(recovery)); advance(recovery, cursor)) {
        if (recovery->head_is_exact && cursor->next.position != position + 1)
            break;
        position = cursor->next.position;
        if (!cursor->next.continues)
            recovery->end = position;
    }
    recovery->quiet = false;
}

static void add_lost_range(struct recovery *recovery, uint64_t first, uint64_t last)
{
    struct log_lost_range lost_range = {first, last};
    if (first <= last)
        buffer_append(&recovery->lost_ranges, &lost_range, sizeof lost_range);
}

/* No file holds the positions from `first` to `last`. Adds lost ranges for those that eviction does
 * not explain. */
static void find_lost_ranges(struct recovery *recovery, uint64_t first, uint64_t last)
{
    if (first > last)
        return;
    add_lost_range(recovery, max_u64(first, recovery->highest_evicted_through + 1), last);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        const struct cursor *cursor = &recovery->cursors[i];
        uint64_t last_written =
            cursor->has_next ? cursor->next.previous : recovery->head.lists[i].last;
        uint64_t accounted = max_u64(cursor->passed, recovery->head.evicted_through[i]);
        add_lost_range(recovery, max_u64(first, accounted + 1), min_u64(last_written, last));
    }
}

/* The head file holds the last epoch, so its ids can be restored even if all its records are
 * lost. */
static void restore_last_epoch(struct recovery *recovery, uint64_t through)
{
    const struct log_epoch *epoch = &recovery->head.epoch;
    if (epoch->position > 0 && epoch->position <= through)
        log_shared_assign_id(recovery->writer->shared, epoch->position, epoch->id);
}

static void replay(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    uint64_t position = 0;
    rewind_cursors(recovery, 0);
    for (struct cursor *cursor; (cursor = earliest(recovery)); advance(recovery, cursor)) {
        const struct record *record = &cursor->next;
        if (record->position > recovery->end)
            break;
        if (record->position <= position)
            continue;
        find_lost_ranges(recovery, position + 1, record->position - 1);
        position = record->position;
        if (record->kind == RECORD_LOST_RANGE)
            add_lost_range(recovery, position, position);
        if (writer->observer.added && !writer->observer.added(writer->observer.context, record))
            recovery->errnum = ENOMEM;
        restore_last_epoch(recovery, position);
        log_apply_committed(writer, record);
        cursor->list->state.last = max_u64(cursor->list->state.last, position);
        cursor->kept_segments = cursor->segment + 1;
        cursor->kept_bytes = cursor->scan.offset + record->length;
    }
    find_lost_ranges(recovery, position + 1, recovery->end);
    restore_last_epoch(recovery, recovery->end);
}

/* Marks whatever follows each list's last kept record as uncommitted, so that
 * log_truncate_uncommitted removes it. */
static void mark_tails_for_truncation(struct recovery *recovery)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        const struct cursor *cursor = &recovery->cursors[i];
        struct segment_list *list = cursor->list;
        list->appended = list->state.last;
        if (list->end_segment == 0)
            continue;
        if (cursor->has_next)
            logging_warning("history: dropped an unfinished write, from position %" PRIu64 " on",
                            cursor->next.position);
        list->shared->end_segment = cursor->kept_segments;
        if (cursor->kept_segments > 0)
            segment_at(list, cursor->kept_segments - 1)->length = cursor->kept_bytes;
        for (uint64_t j = 0; j < cursor->kept_segments; j++) {
            struct log_segment *segment = segment_at(list, j);
            segment->capacity = max_u64(segment->length, LOG_FILE_HEADER_BYTES);
            list->file_bytes += segment->length;
        }
        list->needs_truncate = list->needs_sync = true;
    }
}

static int compare_lost_ranges(const void *left, const void *right)
{
    const struct log_lost_range *a = left;
    const struct log_lost_range *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* Sorts and merges the lost ranges, and adds them to the shared state. Returns how many positions
 * they cover. */
static uint64_t share_lost_ranges(struct recovery *recovery)
{
    struct log_lost_range *lost_ranges = (void *)recovery->lost_ranges.bytes;
    size_t count = recovery->lost_ranges.length / sizeof *lost_ranges;
    uint64_t positions = 0;
    if (count > 0)
        qsort(lost_ranges, count, sizeof *lost_ranges, compare_lost_ranges);
    for (size_t i = 0; i < count;) {
        struct log_lost_range lost_range = lost_ranges[i++];
        for (; i < count && lost_ranges[i].first <= lost_range.last + 1; i++)
            lost_range.last = max_u64(lost_range.last, lost_ranges[i].last);
        log_shared_add_lost_range(recovery->writer->shared, lost_range);
        positions += lost_range.last - lost_range.first + 1;
    }
    return positions;
}

/* Returns whether the folder has been used before. */
static bool read_state(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    struct log_head *head = &recovery->head;
    bool has_checkpoint = log_checkpoint_read(writer, &recovery->lost_ranges);
    bool has_head = log_head_read(writer->folder, head);
    if (has_head)
        writer->shared->origin = head->origin;
    recovery->head_is_exact =
        has_head && (head->closed || memcmp(head->boot_id, writer->boot_id, BOOT_ID_BYTES) == 0);
    recovery->end = max_u64(head->committed, writer->shared->committed);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        if (head->lists[i].last > 0)
            writer->shared->lists_used |= UINT32_C(1) << i;
        if (writer->shared->lists_used >> i & 1)
            head->evicted_through[i] =
                max_u64(head->evicted_through[i], list->shared->evicted_through);
        list->state = head->lists[i];
        list->state.last = max_u64(list->state.last, head->evicted_through[i]);
        recovery->highest_evicted_through =
            max_u64(recovery->highest_evicted_through, head->evicted_through[i]);
    }
    return has_head || has_checkpoint || writer->shared->lists_used != 0;
}

/* After a power cut, acknowledged events may be missing from the end of the log. One lost position
 * represents them all. It gets an id in the new epoch, which none of those events had. */
static void mark_tail_uncertain(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    logging_warning("history: the log was not closed, and its last events may not have reached the "
                    "disk; subscribers that resume get a gap");
    uint64_t position = ++recovery->end;
    add_lost_range(recovery, position, position);
    log_shared_assign_id(writer->shared, position, (struct event_id){writer->epoch, position});
}

/* Evicts what would have been evicted had the broker kept running, and updates the files to match.
 * A full disk does not prevent the start: the first write tries again and reports the error. */
static void finish_recovery(struct recovery *recovery)
{
    struct log_writer *writer = recovery->writer;
    writer->shared->committed = writer->appended = recovery->end;
    log_writer_configure(writer, writer->config);
    (void)log_truncate_uncommitted(writer);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        if (!(writer->shared->lists_used >> i & 1))
            continue;
        if (list->shared->end_segment > 0) {
            struct log_segment *last = segment_at(list, list->shared->end_segment - 1);
            last->capacity = max_u64(last->capacity, segment_target_bytes(list));
        }
        log_evict_through(writer, list, recovery->head.evicted_through[i]);
    }
    log_writer_evict(writer, clock_wall_us(), SIZE_MAX);
    (void)log_head_sync(writer, false);
}

static bool recover(struct recovery *recovery)
{
    bool used = read_state(recovery);
    size_t known_lost_ranges = recovery->lost_ranges.length;
    find_end(recovery);
    replay(recovery);
    bool found_lost_ranges = recovery->lost_ranges.length > known_lost_ranges;
    /* A node of a cluster needs no such gap, because it reads the missing events from Redis
     * again. */
    if (used && !recovery->head_is_exact && !recovery->head.always_synced &&
        !recovery->writer->shared->clustered)
        mark_tail_uncertain(recovery);
    if (recovery->lost_ranges.failed)
        recovery->errnum = ENOMEM;
    if (recovery->errnum)
        return false;

    uint64_t lost = share_lost_ranges(recovery);
    if (found_lost_ranges)
        logging_warning("history: up to %" PRIu64
                        " records are missing or were dropped; subscribers "
                        "that cross them get a gap",
                        lost);
    mark_tails_for_truncation(recovery);
    finish_recovery(recovery);
    return true;
}

bool log_writer_recover(struct log_writer *writer, const struct log_observer *observer,
                        struct error *error)
{
    struct recovery recovery = {.writer = writer};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        recovery.cursors[i].scan.fd = -1;
    if (observer)
        writer->observer = *observer;
    bool good = recover(&recovery);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        log_scan_close(&recovery.cursors[i].scan);
    buffer_free(&recovery.lost_ranges);
    return good || error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot read %s: %s",
                             writer->config->history.dir, strerror(recovery.errnum));
}
