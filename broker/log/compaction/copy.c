/* Copies the needed records of some segments.
 *
 * Each copied record's `previous` is changed to the record copied before it, so that dropped
 * records do not look lost. Where records really were lost, `previous` goes on naming the last of
 * them. If the last record of all is dropped, a filler takes its position, because the first record
 * of the next segment names it. */
#include "broker/log/compaction/copy.h"

#include "base/util/clock.h"
#include "broker/log/offsets_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define TEMPORARY_SUFFIX LOG_SEGMENT_SUFFIX ".new"
#define WRITE_BYTES (256u << 10)
/* Syncing as it goes keeps the copy from holding up the log's own fsync for long. */
#define SYNC_BYTES (4u << 20)

struct output {
    struct segment_copy *copy;
    int fd; /* -1 for a check */
    struct buffer pending;
    uint64_t synced_length;
    uint64_t last_read; /* the position of the last record that was read */
    uint64_t previous;  /* for the next record that is written */
    struct record filler;
};

static int flush(struct output *output)
{
    uint64_t length = output->copy->length;
    if (output->pending.failed)
        return ENOMEM;
    int errnum = log_file_write_at(output->fd, buffer_text(&output->pending),
                                   length - output->pending.length);
    buffer_clear(&output->pending);
    if (errnum || length - output->synced_length < SYNC_BYTES)
        return errnum;
    output->synced_length = length;
    return fdatasync(output->fd) < 0 ? errno : 0;
}

static int write_record(struct output *output, const struct record *record)
{
    struct segment_copy *copy = output->copy;
    log_offsets_add(&copy->offsets, copy->expected_bytes, record->position, copy->length);
    record_append_copy(&output->pending, record, output->previous, copy->secret);
    output->previous = record->position;
    copy->length += record->length;
    return output->pending.length >= WRITE_BYTES ? flush(output) : 0;
}

static enum log_need need_for(const struct segment_copy *copy, const struct copy_source *source,
                              const struct record *record)
{
    const struct log_observer *observer = copy->observer;
    bool is_swept = record->position <= copy->swept;
    if (record->kind == RECORD_FILLER || (is_swept && !source->has_kept))
        return LOG_UNNEEDED;
    if (!observer->is_needed)
        return LOG_NEEDED;
    if (record->topics.length == 0 || record->kind == RECORD_DELETE)
        return is_swept ? LOG_UNNEEDED : LOG_NEEDED;
    return observer->is_needed(observer->context, record,
                               record->position <= copy->evicted_through);
}

static int copy_record(struct output *output, const struct copy_source *source,
                       const struct record *record)
{
    struct segment_copy *copy = output->copy;
    if (record->previous > output->last_read)
        output->previous = record->previous;
    output->filler = (struct record){
        .kind = RECORD_FILLER,
        .list_index = record->list_index,
        .position = record->position,
        .time_us = record->time_us,
        .id = record->id,
    };
    enum log_need need = need_for(copy, source, record);
    if (need != LOG_NEEDED)
        return need == LOG_UNNEEDED ? 0 : EAGAIN;
    copy->record_bytes += record->length;
    copy->events += record->kind == RECORD_EVENT;
    return write_record(output, record);
}

/* The source's records after the last one that was read, up to `last`, are unreadable. */
static void note_loss(struct output *output, struct copy_source *source, uint64_t last)
{
    struct log_lost_range range = {
        .first = max_u64(output->last_read + 1, source->file.first),
        .last = last,
        .time_ms = clock_wall_ms(),
    };
    if (!source->has_kept)
        range.first = max_u64(range.first, output->copy->swept + 1);
    source->is_damaged = true;
    if (range.first <= range.last)
        buffer_append(&output->copy->lost_ranges, &range, sizeof range);
}

static int read_records(struct output *output, struct copy_source *source, struct log_scan *scan)
{
    struct record record;
    uint64_t intact_through = LOG_FILE_HEADER_BYTES;
    int errnum;
    while ((errnum = log_scan_find(scan, source->length, &record)) == 0) {
        uint64_t offset = scan->offset;
        scan->offset += record.length;
        if (record.position <= output->last_read || record.position > source->last ||
            record.list_index != source->file.list_index)
            continue;
        if (offset > intact_through)
            note_loss(output, source, record.previous);
        intact_through = scan->offset;
        errnum = output->fd >= 0 ? copy_record(output, source, &record) : 0;
        output->last_read = record.position;
        if (errnum || output->copy->is_cancelled)
            return errnum ? errnum : ECANCELED;
    }
    if (errnum == ENODATA && intact_through < source->length)
        note_loss(output, source, source->last);
    return errnum == ENODATA ? 0 : errnum;
}

static int read_source(struct output *output, struct copy_source *source)
{
    struct log_scan scan;
    int errnum = log_scan_open(&scan, output->copy->folder,
                               segment_file_name(source->file, LOG_SEGMENT_SUFFIX).text);
    scan.secret = source->secret;
    if (errnum && !log_error_is_shortage(errnum)) {
        scan.read_error = errnum == ENOENT ? 0 : errnum;
        note_loss(output, source, source->last);
        errnum = 0;
    } else if (!errnum) {
        errnum = read_records(output, source, &scan);
    }
    /* A read that worked at the second try has cost nothing. */
    source->read_error = source->is_damaged ? scan.read_error : 0;
    log_scan_close(&scan);
    if (!errnum && output->fd >= 0 && !source->may_drop_unreadable)
        errnum = source->read_error;
    return errnum;
}

static int read_sources(struct output *output)
{
    struct segment_copy *copy = output->copy;
    int errnum = 0;
    for (size_t i = 0; i < copy->source_count && !errnum; i++)
        errnum = read_source(output, &copy->sources[i]);
    return !errnum && copy->lost_ranges.failed ? ENOMEM : errnum;
}

int segment_copy_check(struct segment_copy *copy)
{
    return read_sources(&(struct output){.copy = copy, .fd = -1});
}

static int write_filler(struct output *output)
{
    if (output->filler.position <= output->previous)
        return 0;
    struct buffer bytes = {0};
    record_end(&bytes, record_begin(&bytes, &output->filler));
    if (!bytes.failed)
        record_view(bytes.bytes, &output->filler);
    int errnum = bytes.failed ? ENOMEM : write_record(output, &output->filler);
    buffer_free(&bytes);
    return errnum;
}

/* Until a point lists the new segment, a start that lacks this file builds the topic index again.
 * So it is synced, and is removed only after the segment. */
static int write_offsets_file(const struct segment_copy *copy)
{
    struct buffer content = {0};
    offsets_file_encode(&copy->offsets, (struct offsets_extent){copy->length, copy->file.last},
                        copy->secret, &content);
    int errnum =
        content.failed
            ? ENOMEM
            : log_file_replace(copy->folder, segment_file_name(copy->file, LOG_OFFSETS_SUFFIX).text,
                               buffer_text(&content), true);
    buffer_free(&content);
    return errnum;
}

int segment_copy_write(struct segment_copy *copy)
{
    struct output output = {
        .copy = copy,
        .fd = openat(copy->folder, segment_file_name(copy->file, TEMPORARY_SUFFIX).text,
                     O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, LOG_FILE_MODE),
    };
    if (output.fd < 0)
        return errno;
    log_file_append_header(&output.pending, copy->secret);
    copy->length = LOG_FILE_HEADER_BYTES;
    int errnum = read_sources(&output);
    if (!errnum)
        errnum = write_filler(&output);
    if (!errnum)
        errnum = flush(&output);
    if (!errnum && fdatasync(output.fd) < 0)
        errnum = errno;
    close(output.fd);
    buffer_free(&output.pending);
    return errnum ? errnum : write_offsets_file(copy);
}

int segment_copy_rename(const struct segment_copy *copy)
{
    if (renameat(copy->folder, segment_file_name(copy->file, TEMPORARY_SUFFIX).text, copy->folder,
                 segment_file_name(copy->file, LOG_SEGMENT_SUFFIX).text) < 0)
        return errno;
    /* The new name must reach the disk before the sources are removed. */
    return fsync(copy->folder) < 0 ? errno : 0;
}

void segment_copy_remove(const struct segment_copy *copy)
{
    static const char *const suffixes[] = {TEMPORARY_SUFFIX, LOG_SEGMENT_SUFFIX,
                                           LOG_OFFSETS_SUFFIX};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        (void)unlinkat(copy->folder, segment_file_name(copy->file, suffixes[i]).text, 0);
}
