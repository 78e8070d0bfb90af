/* This is where events are written to disk.
 *
 * log_writer_append encodes a record into the batch. log_writer_write goes through the batch once
 * for each segment list that has new records, and writes them with pwritev, starting new segments
 * as needed. log_writer_commit updates the head file and then the shared state, which is when
 * readers see the records. log_writer_roll_back instead removes the written bytes from the
 * files. */
#include "broker/log/writer_internal.h"

#include "base/model/sse_encode.h"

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
    record->list_index = log_writer_list_for(writer, record->topics);
    struct segment_list *list = &writer->lists[record->list_index];
    record->position = writer->appended + 1;
    record->previous = list->appended;
    if (record->id.epoch == 0)
        record->id = (struct event_id){writer->epoch, record->position};

    struct buffer *batch = &writer->batch;
    size_t start = record_begin(batch, record);
    if (record->is_binary) {
        buffer_append_text(batch, data);
    } else if (record_is_entry(record)) {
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

void segment_list_close_file(struct segment_list *list)
{
    if (list->fd >= 0)
        close(list->fd);
    list->fd = -1;
}

static int flush(struct segment_list *list, struct write_vector *vector)
{
    if (vector->count == 0)
        return 0;
    ssize_t result = pwritev(list->fd, vector->pieces, vector->count, (off_t)vector->offset);
    if (result < 0)
        return errno;
    /* After a short write, write the rest piece by piece. That either completes it or gives the
     * errno. */
    size_t done = (size_t)result;
    for (int i = 0; i < vector->count; i++) {
        struct text piece = {vector->pieces[i].iov_base, vector->pieces[i].iov_len};
        size_t skip = done < piece.length ? done : piece.length;
        int errnum =
            log_file_write_at(list->fd, (struct text){piece.bytes + skip, piece.length - skip},
                              vector->offset + skip);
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
    struct log_segment *segment = segment_at(list, list->end_segment - 1);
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
    return 0;
}

static bool fits_last_segment(const struct segment_list *list, const struct record *record)
{
    if (list->needs_new_segment || list->end_segment == list->shared->first_segment)
        return false;
    const struct log_segment *segment = segment_at(list, list->end_segment - 1);
    uint64_t length = segment->written + record->length;
    /* Stop adding to a segment once eviction has reached it, or its file could never be deleted. */
    return length <= segment->capacity && length <= segment_target_bytes(list) &&
           list->shared->evicted_through < segment->first &&
           record->position - segment->first <= UINT32_MAX;
}

static int start_segment(struct log_writer *writer, struct segment_list *list,
                         const struct record *record)
{
    if (list->end_segment - list->shared->first_segment >= LOG_SEGMENTS)
        return ENOSPC;
    struct log_segment *segment = segment_at(list, list->end_segment);
    uint64_t needed = LOG_FILE_HEADER_BYTES + record->length;
    segment->first = record->position;
    segment->capacity = needed > segment_target_bytes(list) ? needed : segment_target_bytes(list);
    segment->length = 0;
    segment->written = 0;

    segment_list_close_file(list);
    list->fd = openat(writer->folder, segment_file_name(writer, list, list->end_segment).text,
                      O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, LOG_FILE_MODE);
    if (list->fd < 0)
        return errno;
    list->end_segment++;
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
            list->fd =
                openat(writer->folder, segment_file_name(writer, list, list->end_segment - 1).text,
                       O_WRONLY | O_CLOEXEC);
        if (list->fd >= 0)
            return 0;
    }
    int errnum = flush(list, vector);
    if (!errnum)
        errnum = start_segment(writer, list, record);
    return errnum ? errnum : add_piece(list, vector, log_file_header());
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
    int errnum = log_truncate_uncommitted(writer);
    if (!errnum && !writer->head_marked_open)
        errnum = log_head_sync(writer, false);

    struct buffer spare = writer->written;
    writer->written = writer->batch;
    writer->batch = spare;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS && !errnum; i++)
        if (writer->lists[i].appended != writer->lists[i].state.last)
            errnum = write_list(writer, &writer->lists[i]);
    return errnum;
}

void log_apply_committed(struct log_writer *writer, const struct record *record)
{
    struct segment_list *list = &writer->lists[record->list_index];
    if (record->kind == RECORD_EVENT) {
        writer->events_ever++;
        list->events++;
        list->newest_event = record->position;
        list->newest_event_bytes = record->length;
    }
    log_shared_assign_id(writer->shared, record->position, record->id);
    if (writer->observer.committed)
        writer->observer.committed(writer->observer.context, record);
}

/* The oldest segment that may hold bytes which are not committed. */
static uint64_t last_committed_segment(const struct segment_list *list)
{
    uint64_t end = list->shared->end_segment;
    return end > list->shared->first_segment ? end - 1 : end;
}

/* Makes the list's newly written bytes and segments visible to readers. */
static void expose_segments(struct log_writer *writer, struct segment_list *list)
{
    for (uint64_t i = last_committed_segment(list); i < list->end_segment; i++) {
        struct log_segment *segment = segment_at(list, i);
        list->file_bytes += segment->written - segment->length;
        segment->length = segment->written;
    }
    if (list->shared->end_segment != list->end_segment) {
        list->shared->end_segment = list->end_segment;
        writer->shared->lists_used |= UINT32_C(1) << (list - writer->lists);
    }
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

    for (size_t offset = 0; next_record(&writer->written, &offset, &record);) {
        if (record.kind == RECORD_LOST_RANGE)
            log_shared_add_lost_range(writer->shared,
                                      (struct log_lost_range){record.position, record.position});
        log_apply_committed(writer, &record);
    }
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        if (list->state.last != lasts[i])
            expose_segments(writer, list);
        list->state.last = lasts[i];
    }
    writer->shared->committed = committed;
    empty_batch(&writer->written);
    return 0;
}

static int truncate_list(struct log_writer *writer, struct segment_list *list)
{
    segment_list_close_file(list);
    for (; list->end_segment > list->shared->end_segment; list->end_segment--) {
        struct log_name name = segment_file_name(writer, list, list->end_segment - 1);
        if (unlinkat(writer->folder, name.text, 0) < 0 && errno != ENOENT)
            return errno;
    }
    if (list->first_unsynced > last_committed_segment(list))
        list->first_unsynced = last_committed_segment(list);
    if (list->end_segment == list->shared->first_segment)
        return 0;
    struct log_segment *segment = segment_at(list, list->end_segment - 1);
    if (segment->written == segment->length)
        return 0;
    int fd = openat(writer->folder, segment_file_name(writer, list, list->end_segment - 1).text,
                    O_WRONLY | O_CLOEXEC);
    int errnum = fd < 0 || ftruncate(fd, (off_t)segment->length) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (errnum && errnum != ENOENT)
        return errnum;
    segment->written = segment->length;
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

static void append_name(struct buffer *names, struct log_name name)
{
    buffer_append(names, &name, sizeof name);
}

void log_writer_take_unsynced(struct log_writer *writer, bool with_head, struct buffer *names)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *list = &writer->lists[i];
        if (!list->needs_sync)
            continue;
        uint64_t first = list->shared->first_segment;
        for (uint64_t j = list->first_unsynced > first ? list->first_unsynced : first;
             j < list->end_segment; j++) {
            append_name(names, segment_file_name(writer, list, j));
            list->first_unsynced = j;
        }
        list->needs_sync = false;
    }
    if (with_head)
        append_name(names, (struct log_name){LOG_HEAD_FILE});
    if (writer->folder_changed)
        append_name(names, (struct log_name){"."});
    writer->folder_changed = false;
}
