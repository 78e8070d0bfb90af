/* This is where events are written to disk.
 *
 * log_writer_append encodes a record into the batch. log_writer_write goes through the batch once
 * for each segment list that has new records, and writes them with pwritev, starting new segments
 * as needed. log_writer_commit updates the head file and then the shared state, which is when
 * readers see the records. log_writer_roll_back instead removes the written bytes from the
 * files. */
#include "broker/log/writer_internal.h"

#include "base/model/sse_encode.h"
#include "base/os/degradation.h"
#include "base/os/disk_task.h"
#include "base/util/clock.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#define PIECES_MAX 256
/* A batch's buffer is reused for the next batch, unless it has grown beyond this size. */
#define KEPT_BUFFER_BYTES (1u << 20)

/* Pieces of the batch that one pwritev will add to the end of a segment. */
struct write_vector {
    struct iovec pieces[PIECES_MAX];
    int count;
    uint64_t offset;
    char header[LOG_FILE_HEADER_BYTES]; /* of a new segment */
};

static bool next_record(const struct buffer *batch, size_t *offset, struct record *out)
{
    if (*offset >= batch->length)
        return false;
    record_view(batch->bytes + *offset, out);
    *offset += out->length;
    return true;
}

static void empty_batch(struct buffer *batch)
{
    if (batch->capacity > KEPT_BUFFER_BYTES)
        buffer_free(batch);
    buffer_clear(batch);
}

int log_writer_append(struct log_writer *writer, struct record *record, struct text name,
                      struct text data)
{
    record->list_index = record->kind == RECORD_DELETE ? LOG_DELETION_LIST
                         : record->settings.bytes      ? LOG_DURABLE_LIST
                                                  : log_writer_list_for(writer, record->topics);
    struct segment_list *list = &writer->lists[record->list_index];
    record->position = writer->appended + 1;
    record->previous = list->appended;
    if (record->id.epoch == 0)
        record->id = (struct event_id){writer->epoch, record->position};

    struct buffer *batch = &writer->batch;
    size_t start = record_begin(batch, record);
    if (record->is_binary) {
        buffer_append_text(batch, data);
    } else if (record_is_event_or_end(record)) {
        char id[EVENT_ID_BYTES];
        sse_append_event(batch, name, data, (struct text){id, event_id_format(record->id, id)});
    }
    record_end(batch, start);
    record->length = (uint32_t)(batch->length - start);

    const struct log_observer *observer = &writer->observer;
    if (batch->failed || batch->length - start > RECORD_MAX_BYTES ||
        (observer->added && !observer->added(observer->context, record))) {
        batch->length = start;
        return ENOMEM;
    }
    record_add_secret(batch->bytes + start, writer->secret);
    writer->appended = list->appended = record->position;
    return 0;
}

size_t log_writer_batch_bytes(const struct log_writer *writer)
{
    return writer->batch.length;
}

struct event_id log_writer_id(const struct log_writer *writer, uint64_t position)
{
    if (position > writer->shared->committed)
        return (struct event_id){writer->epoch, position};
    return log_shared_id(writer->shared, position);
}

struct log_reader *log_writer_reader(const struct log_writer *writer)
{
    return writer->reader;
}

enum log_step log_writer_read(struct log_writer *writer, uint64_t position, struct log_entry *out)
{
    enum log_step step = log_reader_read_written(writer->reader, position, out);
    log_writer_suspect(writer, log_reader_take_suspect(writer->reader));
    return step;
}

void log_writer_suspect(struct log_writer *writer, uint64_t position)
{
    for (uint32_t used = position ? writer->shared->lists_used : 0; used; used &= used - 1) {
        struct segment *segment = segment_list_find(&writer->lists[__builtin_ctz(used)], position);
        if (segment && !segment->shared->is_damaged)
            segment->needs_check = true;
    }
}

void log_writer_give_up(struct log_writer *writer, uint64_t position)
{
    log_add_lost_range(writer, position, position);
    degradation_report(DEGRADED_HISTORY_DAMAGED,
                       "records could not be read; subscribers that cross them get a gap");
}

static int flush(struct segment_list *list, struct write_vector *vector)
{
    if (vector->count == 0)
        return 0;
    ssize_t result =
        DISK_CALL(pwritev(list->fd, vector->pieces, vector->count, (off_t)vector->offset));
    if (result < 0)
        return errno;
    /* After a short write, write the rest piece by piece. That either completes it or gives the
     * errno. */
    size_t done = (size_t)result;
    for (int i = 0; i < vector->count; i++) {
        struct text piece = {vector->pieces[i].iov_base, vector->pieces[i].iov_len};
        size_t skip = done < piece.length ? done : piece.length;
        int errnum = skip == piece.length
                         ? 0
                         : DISK_CALL(log_file_write_at(list->fd, text_skip(piece, skip),
                                                       vector->offset + skip));
        if (errnum)
            return errnum;
        done -= skip;
        vector->offset += piece.length;
    }
    vector->count = 0;
    return 0;
}

static int add_piece(struct segment_list *list, struct write_vector *vector, struct text bytes)
{
    struct segment *segment = segment_list_last(list);
    struct iovec *last = vector->count > 0 ? &vector->pieces[vector->count - 1] : NULL;
    if (last && (const char *)last->iov_base + last->iov_len == bytes.bytes) {
        last->iov_len += bytes.length;
    } else {
        int errnum = vector->count == PIECES_MAX ? flush(list, vector) : 0;
        if (errnum)
            return errnum;
        if (vector->count == 0)
            vector->offset = segment->written;
        vector->pieces[vector->count++] = (struct iovec){(void *)bytes.bytes, bytes.length};
    }
    segment->written += bytes.length;
    segment->needs_sync = true;
    return 0;
}

static bool fits_last_segment(const struct segment_list *list, const struct record *record)
{
    const struct segment *segment = segment_list_last(list);
    /* A compacted segment is complete, and one of format 1 has no secret. */
    if (!segment || list->needs_new_segment || segment->shared->file.generation > 0 ||
        segment->shared->secret == 0)
        return false;
    uint64_t length = segment->written + record->length;
    /* Once eviction has reached a segment, it takes no more records, so that it can be deleted. */
    return length <= segment->capacity && length <= segment_target_bytes(list) &&
           (list->swept < segment->shared->file.first || segment->usage.has_kept);
}

static int open_segment(const struct log_writer *writer, const struct segment *segment, int flags)
{
    return DISK_CALL(openat(writer->folder, segment_name(segment).text,
                            O_WRONLY | O_CLOEXEC | flags, LOG_FILE_MODE));
}

static int start_segment(struct log_writer *writer, struct segment_list *list,
                         const struct record *record)
{
    struct segment_file file = {.list_index = record->list_index, .first = record->position};
    struct segment *segment = list->count < LOG_SEGMENTS_PER_LIST
                                  ? segment_new(&writer->pool, file, writer->secret)
                                  : NULL;
    if (!segment)
        return ENOSPC;
    segment->capacity = max_u64(LOG_FILE_HEADER_BYTES + record->length, segment_target_bytes(list));
    segment_list_close_file(list);
    list->fd = open_segment(writer, segment, O_CREAT | O_TRUNC);
    if (list->fd < 0) {
        segment_free(&writer->pool, segment);
        return errno;
    }
    list->segments[list->count++] = segment;
    list->needs_new_segment = false;
    writer->folder_changed = true;
    return 0;
}

/* Makes sure that the list's last segment is open and has room for the record. */
static int make_room(struct log_writer *writer, struct segment_list *list,
                     struct write_vector *vector, const struct record *record)
{
    if (fits_last_segment(list, record)) {
        if (list->fd < 0)
            list->fd = open_segment(writer, segment_list_last(list), 0);
        if (list->fd >= 0)
            return 0;
    }
    int errnum = flush(list, vector);
    if (!errnum)
        errnum = start_segment(writer, list, record);
    struct buffer header = {.bytes = vector->header, .capacity = sizeof vector->header};
    log_file_append_header(&header, writer->secret);
    return errnum ? errnum : add_piece(list, vector, buffer_text(&header));
}

static int write_list(struct log_writer *writer, struct segment_list *list)
{
    struct write_vector vector;
    vector.count = 0;
    struct record record;
    int errnum = 0;
    for (size_t offset = 0; !errnum && next_record(&writer->written, &offset, &record);) {
        if (&writer->lists[record.list_index] != list)
            continue;
        struct text bytes = {writer->written.bytes + offset - record.length, record.length};
        errnum = make_room(writer, list, &vector, &record);
        if (!errnum)
            errnum = add_piece(list, &vector, bytes);
    }
    if (!errnum)
        errnum = flush(list, &vector);
    /* Unless the disk is full, the error may be specific to this file, such as a bad block or a
     * file size limit. So continue in a new segment. */
    if (errnum && errnum != ENOSPC && errnum != EDQUOT)
        list->needs_new_segment = true;
    list->needs_sync = true;
    return errnum;
}

int log_writer_write(struct log_writer *writer)
{
    assert(writer->written.length == 0);
    /* Take the batch first: more may be appended while a call below waits for the disk. */
    struct buffer spare = writer->written;
    writer->written = writer->batch;
    writer->batch = spare;
    uint32_t lists = 0;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        lists |= (uint32_t)(writer->lists[i].appended != writer->lists[i].state.last) << i;

    int errnum = log_truncate_uncommitted(writer);
    if (!errnum && !writer->head_marked_open)
        errnum = log_head_sync(writer, false);
    for (; lists && !errnum; lists &= lists - 1)
        errnum = write_list(writer, &writer->lists[__builtin_ctz(lists)]);
    return errnum;
}

void log_add_lost_range(struct log_writer *writer, uint64_t first, uint64_t last)
{
    log_shared_add_lost_range(writer->shared,
                              (struct log_lost_range){first, last, clock_wall_ms()});
}

void log_apply_committed(struct log_writer *writer, struct segment *segment,
                         const struct record *record)
{
    struct segment_list *list = &writer->lists[record->list_index];
    segment_count_record(list, segment, record);
    if (record->kind == RECORD_EVENT) {
        writer->events_ever++;
        list->newest_event = record->position;
        list->newest_event_bytes = record->length;
    } else if (record->kind == RECORD_LOST_RANGE) {
        log_add_lost_range(writer, record->position, record->position);
    }
    time_bounds_add_stamp(&writer->time_bounds, record->time_us);
    log_shared_assign_id(writer->shared, record->position, record->id);
    recent_records_add(&writer->shared->recent, record);
    if (writer->observer.committed && record->kind != RECORD_FILLER)
        writer->observer.committed(writer->observer.context, record);
}

static void commit_record(struct log_writer *writer, const struct record *record)
{
    struct segment_list *list = &writer->lists[record->list_index];
    if (list->committed_count < list->count &&
        list->segments[list->committed_count]->shared->file.first == record->position) {
        list->committed_count++;
        segment_list_publish(list);
        writer->shared->lists_used |= UINT32_C(1) << record->list_index;
    }
    struct segment *segment = list->segments[list->committed_count - 1];
    segment_add_record(list, segment, record,
                       max_u64(segment->shared->length, LOG_FILE_HEADER_BYTES));
    list->state.last = record->position;
    log_apply_committed(writer, segment, record);
}

int log_writer_commit(struct log_writer *writer)
{
    uint64_t lasts[LOG_SEGMENT_LISTS];
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        lasts[i] = writer->lists[i].state.last;
    uint64_t committed = writer->shared->committed;
    struct record record;
    for (size_t offset = 0; next_record(&writer->written, &offset, &record);)
        committed = lasts[record.list_index] = record.position;
    int errnum = log_head_write(writer, committed, lasts);
    if (errnum)
        return errnum;

    for (size_t offset = 0; next_record(&writer->written, &offset, &record);)
        commit_record(writer, &record);
    writer->shared->committed = committed;
    empty_batch(&writer->written);
    return 0;
}

static int truncate_list(struct log_writer *writer, struct segment_list *list)
{
    segment_list_close_file(list);
    for (; list->count > list->committed_count; list->count--) {
        struct segment *segment = segment_list_last(list);
        if (DISK_CALL(unlinkat(writer->folder, segment_name(segment).text, 0)) < 0 &&
            errno != ENOENT)
            return errno;
        segment_free(&writer->pool, segment);
        list->needs_new_segment = true;
    }
    struct segment *segment = segment_list_last(list);
    if (!segment || segment->written == segment->shared->length)
        return 0;
    int fd = open_segment(writer, segment, 0);
    int errnum = fd < 0 || DISK_CALL(ftruncate(fd, (off_t)segment->shared->length)) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (errnum && errnum != ENOENT)
        return errnum;
    segment->written = segment->shared->length;
    return 0;
}

/* The positions of rolled-back records will be used again, so nothing new may be written until this
 * has succeeded. */
int log_truncate_uncommitted(struct log_writer *writer)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        int errnum = list->needs_truncate ? truncate_list(writer, list) : 0;
        if (errnum)
            return errnum;
        list->needs_truncate = false;
    }
    return 0;
}

static void withdraw(struct log_writer *writer, struct buffer *batch)
{
    struct record record;
    for (size_t offset = 0; next_record(batch, &offset, &record);)
        if (writer->observer.withdrawn)
            writer->observer.withdrawn(writer->observer.context, &record);
    empty_batch(batch);
}

void log_writer_roll_back(struct log_writer *writer)
{
    withdraw(writer, &writer->written);
    withdraw(writer, &writer->batch);
    writer->appended = writer->shared->committed;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        list->needs_truncate = list->needs_truncate || list->appended != list->state.last;
        list->appended = list->state.last;
    }
    (void)log_truncate_uncommitted(writer); /* if this fails, the next write tries again */
}

void log_writer_take_unsynced(struct log_writer *writer, bool with_head, struct buffer *names)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        for (size_t j = 0; list->needs_sync && j < list->count; j++) {
            if (list->segments[j]->needs_sync)
                log_names_append(names, segment_name(list->segments[j]));
            list->segments[j]->needs_sync = false;
        }
        list->needs_sync = false;
    }
    if (with_head)
        log_names_append(names, (struct log_name){LOG_HEAD_FILE});
    if (writer->folder_changed)
        log_names_append(names, (struct log_name){"."});
    writer->folder_changed = false;
}

void log_writer_sync_failed(struct log_writer *writer, struct text names)
{
    for (size_t at = 0; at < names.length; at += sizeof(struct log_name)) {
        struct segment_file file;
        struct segment *segment = NULL;
        if (segment_file_parse(names.bytes + at, LOG_SEGMENT_SUFFIX, &file))
            segment = segment_list_find(&writer->lists[file.list_index], file.first);
        if (segment && segment_file_equals(segment->shared->file, file))
            segment->needs_repair = true;
    }
    writer->folder_changed = true;
}
