/* Besides checksums, this follows the links that recovery.c uses: each record names the previous
 * one of its list, and the head names the last. They reveal a missing or truncated segment.
 *
 * What a crash leaves is not damage: bytes after the last commit were never acknowledged. */
#include "broker/log/startup/inspect.h"

#include "broker/log/writer_internal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* The progress through one segment list. */
struct list_walk {
    const struct log_writer *writer;
    struct log_inspection *inspection;
    uint64_t accounted; /* the list's records up to here were read, or were evicted */
    uint64_t last;      /* the list's last committed position */
};

void log_inspection_report(struct log_inspection *inspection, const char *name, const char *format,
                           ...)
{
    char problem[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    inspection->problems++;
    inspection->on_damage(name, problem);
}

/* A loss that an earlier start has recorded is part of the history, like an eviction. */
static void expect_record(struct list_walk *walk, const char *name, uint64_t position)
{
    if (position > walk->accounted && !log_shared_in_lost_range(walk->writer->shared, position))
        log_inspection_report(walk->inspection, name,
                              "records from position %" PRIu64 " to %" PRIu64 " are missing",
                              walk->accounted + 1, position);
}

static void count_record(struct list_walk *walk, const char *name, const struct record *record)
{
    expect_record(walk, name, record->previous);
    walk->inspection->events += record->kind == RECORD_EVENT;
    walk->inspection->newest_us = max_u64(walk->inspection->newest_us, record->time_us);
    walk->accounted = max_u64(walk->accounted, record->position);
}

static bool is_past_commit(const struct list_walk *walk, const struct segment *segment)
{
    const struct log_head *head = &walk->writer->head_at_start;
    const struct segment_list *list = &walk->writer->lists[segment->shared->file.list_index];
    return head->is_present && !head->closed && !head->is_backup && walk->accounted >= walk->last &&
           (segment == segment_list_last(list) || segment->shared->file.first > walk->last);
}

static bool has_header(int fd)
{
    char bytes[LOG_FILE_HEADER_BYTES];
    return log_file_read_at(fd, bytes, sizeof bytes, 0).length == sizeof bytes &&
           log_file_parse_header((struct text){bytes, sizeof bytes}).version > 0;
}

static void check_header(struct list_walk *walk, const struct segment *segment, int fd)
{
    char bytes[LOG_FILE_HEADER_BYTES];
    struct log_read read = log_file_read_at(fd, bytes, sizeof bytes, 0);
    struct log_header header = log_file_parse_header((struct text){bytes, read.length});
    if ((header.version == 0 || header.secret != segment->shared->secret) &&
        (read.length == sizeof bytes || !is_past_commit(walk, segment)))
        log_inspection_report(walk->inspection, segment_name(segment).text,
                              "its header is damaged, or it is from another history");
}

static void check_records(struct list_walk *walk, const struct segment *segment,
                          struct log_scan *scan)
{
    struct log_name name = segment_name(segment);
    struct record record;
    uint64_t damaged_before_record = 0;
    int errnum;
    while ((errnum = log_scan_find(scan, segment->written, &record)) == 0) {
        count_record(walk, name.text, &record);
        damaged_before_record = scan->damaged_bytes;
        scan->offset += record.length;
    }
    uint64_t damaged = is_past_commit(walk, segment) ? damaged_before_record : scan->damaged_bytes;
    if (errnum != ENODATA || scan->read_error)
        log_inspection_report(walk->inspection, name.text, "cannot be read: %s",
                              strerror(errnum != ENODATA ? errnum : scan->read_error));
    else if (damaged > 0)
        log_inspection_report(walk->inspection, name.text, "%" PRIu64 " bytes are damaged",
                              damaged);
}

static void check_offsets_file(struct list_walk *walk, const struct segment *segment)
{
    struct log_name name = segment_file_name(segment->shared->file, LOG_OFFSETS_SUFFIX);
    struct buffer content = {0};
    struct text body;
    int errnum = log_file_read(walk->writer->folder, name.text, &content);
    if (errnum != ENOENT && (errnum || !log_file_check_crc(buffer_text(&content), &body)))
        log_inspection_report(walk->inspection, name.text, "is damaged; a start builds it again");
    buffer_free(&content);
}

static void check_segment(struct list_walk *walk, const struct segment *segment)
{
    struct log_scan scan;
    int errnum = log_scan_open(&scan, walk->writer->folder, segment_name(segment).text);
    scan.secret = segment->shared->secret;
    if (errnum) {
        log_inspection_report(walk->inspection, segment_name(segment).text, "cannot be read: %s",
                              strerror(errnum));
        return;
    }
    check_header(walk, segment, scan.fd);
    check_records(walk, segment, &scan);
    log_scan_close(&scan);
    check_offsets_file(walk, segment);
    walk->inspection->segments++;
    walk->inspection->bytes += segment->written;
}

static void check_list(const struct log_writer *writer, size_t index,
                       struct log_inspection *inspection)
{
    const struct segment_list *list = &writer->lists[index];
    const struct log_head *head = &writer->head_at_start;
    struct list_walk walk = {writer, inspection,
                             max_u64(head->evicted_through[index], list->shared->evicted_through),
                             head->lists[index].last};
    for (size_t i = 0; i < list->count; i++)
        check_segment(&walk, list->segments[i]);
    expect_record(&walk, list->count ? segment_name(segment_list_last(list)).text : LOG_HEAD_FILE,
                  walk.last);
}

static void check_notes(int folder, struct log_inspection *inspection)
{
    struct log_scan scan;
    struct record record;
    int errnum = log_scan_open(&scan, folder, LOG_STATE_FILE);
    if (!errnum && !has_header(scan.fd))
        errnum = EBADMSG;
    while (!errnum && (errnum = log_scan_find(&scan, UINT64_MAX, &record)) == 0)
        scan.offset += record.length;
    if ((errnum != ENODATA && errnum != ENOENT) || scan.damaged_bytes > 0 || scan.read_error)
        log_inspection_report(inspection, LOG_STATE_FILE, "is damaged; revocations may be lost");
    else if (errnum == ENOENT && inspection->is_backup)
        log_inspection_report(inspection, LOG_STATE_FILE, "is missing; revocations may be lost");
    log_scan_close(&scan);
}

static bool exists(const struct log_writer *writer, const char *name)
{
    return faccessat(writer->folder, name, F_OK, 0) == 0;
}

bool log_inspect(struct log_writer *writer, struct log_inspection *inspection)
{
    const struct log_head *head = &writer->head_at_start;
    if (writer->shared->lists_used == 0 && !exists(writer, LOG_HEAD_FILE) &&
        !exists(writer, LOG_CHECKPOINT_FILE))
        return false;
    inspection->is_format_1 = !writer->has_format2_files;
    inspection->is_backup = head->is_backup;
    if (!head->is_present)
        log_inspection_report(inspection, LOG_HEAD_FILE, "is missing or damaged");
    if (!writer->has_checkpoint && (head->is_backup || exists(writer, LOG_CHECKPOINT_FILE)))
        log_inspection_report(inspection, LOG_CHECKPOINT_FILE, "is missing or damaged");
    for (uint32_t used = writer->shared->lists_used; used; used &= used - 1)
        check_list(writer, (size_t)__builtin_ctz(used), inspection);
    check_notes(writer->folder, inspection);
    return true;
}
