/* Merges the segment lists by looking one record ahead in each. A segment whose offsets were
 * loaded, and that ends before the starting position, is not opened. */
#include "broker/log/startup/cursors.h"

#include "base/os/logging.h"

#include <errno.h>
#include <inttypes.h>

static bool can_skip_segment(const struct cursors *cursors, const struct cursor *cursor)
{
    const struct segment_list *list = cursor->list;
    const struct segment *segment = cursor_segment(cursor);
    if (segment->shared->length == segment->written && segment->shared->last <= cursor->passed)
        return true;
    return !cursors->is_loading && cursor->index + 1 < list->count &&
           list->segments[cursor->index + 1]->shared->file.first <= cursor->passed + 1;
}

static void leave_segment(struct cursors *cursors, struct cursor *cursor, int errnum)
{
    struct segment *segment = cursor_segment(cursor);
    const struct log_scan *scan = &cursor->scan;
    if (errnum != ENODATA && errnum != EIO) {
        cursors->errnum = errnum;
    } else if (cursors->is_loading && (errnum == EIO || scan->damaged_bytes > 0)) {
        segment->usage.has_garbage = true;
        if (errnum == EIO || scan->read_error)
            logging_warning("history: dropped the unreadable parts of %s: %s",
                            segment_name(segment).text,
                            strerror(errnum == EIO ? errnum : scan->read_error));
        else
            logging_warning("history: dropped %" PRIu64 " torn or corrupt bytes of %s",
                            scan->damaged_bytes, segment_name(segment).text);
    }
    log_scan_close(&cursor->scan);
    cursor->index++;
}

static void consider_record(struct cursors *cursors, struct cursor *cursor)
{
    struct segment *segment = cursor_segment(cursor);
    const struct record *record = &cursor->next;
    bool belongs = record->list_index == segment->shared->file.list_index &&
                   record->position >= segment->shared->file.first;
    cursor->has_next = belongs && record->position > cursor->passed;
    if (cursor->has_next)
        return;
    if (belongs && cursors->is_loading) {
        segment_add_record(cursor->list, segment, record, cursor->scan.offset);
        /* Without a point, only evicted records are skipped. */
        segment->usage.has_garbage = segment->usage.has_garbage || !cursors->writer->is_resumed;
    }
    cursor->scan.offset += record->length;
}

static void look_ahead(struct cursors *cursors, struct cursor *cursor)
{
    while (!cursor->has_next && cursor->index < cursor->list->count && !cursors->errnum) {
        const struct segment *segment = cursor_segment(cursor);
        int errnum = 0;
        if (cursor->scan.fd < 0 && can_skip_segment(cursors, cursor)) {
            cursor->index++;
            continue;
        }
        if (cursor->scan.fd < 0)
            errnum = segment_open_scan(segment, cursors->writer->folder, cursor->passed + 1,
                                       &cursor->scan);
        if (!errnum)
            errnum = log_scan_find(&cursor->scan, segment->written, &cursor->next);
        if (errnum)
            leave_segment(cursors, cursor, errnum);
        else
            consider_record(cursors, cursor);
    }
}

void cursors_open(struct cursors *cursors, const uint64_t after[LOG_SEGMENT_LISTS])
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct cursor *cursor = &cursors->of_list[i];
        *cursor =
            (struct cursor){.list = &cursors->writer->lists[i], .scan.fd = -1, .passed = after[i]};
        look_ahead(cursors, cursor);
    }
}

void cursors_close(struct cursors *cursors)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        log_scan_close(&cursors->of_list[i].scan);
}

struct cursor *cursors_earliest(struct cursors *cursors)
{
    struct cursor *earliest = NULL;
    for (uint32_t used = cursors->writer->shared->lists_used; used; used &= used - 1) {
        struct cursor *cursor = &cursors->of_list[__builtin_ctz(used)];
        if (cursor->has_next && (!earliest || cursor->next.position < earliest->next.position))
            earliest = cursor;
    }
    return cursors->errnum ? NULL : earliest;
}

void cursors_advance(struct cursors *cursors, struct cursor *cursor)
{
    cursor->passed = cursor->next.position;
    cursor->scan.offset += cursor->next.length;
    cursor->has_next = false;
    look_ahead(cursors, cursor);
}
