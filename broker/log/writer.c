/* The write path: append to a batch, write it to the chains' files, commit or roll back. */
#include "broker/log/writer_internal.h"

#include "base/model/sse_encode.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/uio.h>
#include <unistd.h>

#define PIECES_MAX 256
/* A batch's buffer is kept for the next, unless it grew past this. */
#define KEPT_BUFFER_BYTES (1u << 20)

/* Bytes on their way to the end of one segment. */
struct gather {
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
    record->segment_list = log_segment_list_for(writer, record->topics);
    struct segment_list *segment_list = &writer->segment_lists[record->segment_list];
    record->position = writer->appended + 1;
    record->previous = segment_list->appended;
    if (record->id.epoch == 0)
        record->id = (struct event_id){writer->epoch, record->position};

    struct buffer *batch = &writer->batch;
    size_t start = record_begin(batch, record);
    if (record_is_entry(record)) {
        char id[EVENT_ID_BYTES];
        sse_append_event(batch, name, data, (struct text){id, event_id_format(record->id, id)});
    }
    record_end(batch, start);

    const struct log_observer *observer = &writer->observer;
    if (batch->failed || batch->length - start > RECORD_MAX_BYTES ||
        (observer->added && !observer->added(observer->context, record))) {
        batch->length = start;
        return ENOMEM;
    }
    writer->appended = segment_list->appended = record->position;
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

void segment_list_close_file(struct segment_list *segment_list)
{
    if (segment_list->fd >= 0)
        close(segment_list->fd);
    segment_list->fd = -1;
}

static int flush(struct segment_list *segment_list, struct gather *gather)
{
    if (gather->count == 0)
        return 0;
    ssize_t result =
        pwritev(segment_list->fd, gather->pieces, gather->count, (off_t)gather->offset);
    if (result < 0)
        return errno;
    /* Writing the rest of a short write either ends it or tells why not. */
    size_t done = (size_t)result;
    for (int i = 0; i < gather->count; i++) {
        struct text piece = {gather->pieces[i].iov_base, gather->pieces[i].iov_len};
        size_t skip = done < piece.length ? done : piece.length;
        int error_number = log_file_write_at(segment_list->fd,
                                             (struct text){piece.bytes + skip, piece.length - skip},
                                             gather->offset + skip);
        if (error_number)
            return error_number;
        done -= skip;
        gather->offset += piece.length;
    }
    gather->count = 0;
    return 0;
}

static int add_piece(struct segment_list *segment_list, struct gather *gather, struct text bytes)
{
    struct log_segment *segment = segment_list_segment(segment_list, segment_list->end_segment - 1);
    struct iovec *last = gather->count > 0 ? &gather->pieces[gather->count - 1] : NULL;
    if (last && (const char *)last->iov_base + last->iov_len == bytes.bytes) {
        last->iov_len += bytes.length;
    } else {
        int error_number = gather->count == PIECES_MAX ? flush(segment_list, gather) : 0;
        if (error_number)
            return error_number;
        if (gather->count == 0)
            gather->offset = segment->written;
        gather->pieces[gather->count++] = (struct iovec){(void *)bytes.bytes, bytes.length};
    }
    segment->written += bytes.length;
    return 0;
}

static bool fits_last_segment(const struct segment_list *segment_list, const struct record *record)
{
    if (segment_list->sealed || segment_list->end_segment == segment_list->shared->first_segment)
        return false;
    const struct log_segment *segment =
        segment_list_segment(segment_list, segment_list->end_segment - 1);
    uint64_t length = segment->written + record->length;
    /* Once eviction has reached a segment it takes no more, so that its space can come back. */
    return length <= segment->capacity && length <= segment_list_segment_bytes(segment_list) &&
           segment_list->shared->evicted_through < segment->first &&
           record->position - segment->first <= UINT32_MAX;
}

static int start_segment(struct log_writer *writer, struct segment_list *segment_list,
                         const struct record *record)
{
    if (segment_list->end_segment - segment_list->shared->first_segment >= LOG_SEGMENTS)
        return ENOSPC;
    struct log_segment *segment = segment_list_segment(segment_list, segment_list->end_segment);
    uint64_t needed = LOG_FILE_HEADER_BYTES + record->length;
    segment->first = record->position;
    segment->capacity = needed > segment_list_segment_bytes(segment_list)
                            ? needed
                            : segment_list_segment_bytes(segment_list);
    segment->length = 0;
    segment->written = 0;

    segment_list_close_file(segment_list);
    segment_list->fd = openat(
        writer->folder, segment_list_file(writer, segment_list, segment_list->end_segment).text,
        O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, LOG_FILE_MODE);
    if (segment_list->fd < 0)
        return errno;
    segment_list->end_segment++;
    segment_list->sealed = false;
    writer->folder_changed = true;
    return 0;
}

/* Makes the last segment one that is open and has room for the record. */
static int make_room(struct log_writer *writer, struct segment_list *segment_list,
                     struct gather *gather, const struct record *record)
{
    if (fits_last_segment(segment_list, record)) {
        if (segment_list->fd < 0)
            segment_list->fd =
                openat(writer->folder,
                       segment_list_file(writer, segment_list, segment_list->end_segment - 1).text,
                       O_WRONLY | O_CLOEXEC);
        if (segment_list->fd >= 0)
            return 0;
    }
    int error_number = flush(segment_list, gather);
    if (!error_number)
        error_number = start_segment(writer, segment_list, record);
    return error_number ? error_number : add_piece(segment_list, gather, log_file_header());
}

static int write_segment_list(struct log_writer *writer, struct segment_list *segment_list)
{
    struct gather gather;
    gather.count = 0;
    struct record record;
    int error_number = 0;
    for (size_t offset = 0; !error_number && next_record(&writer->written, &offset, &record);) {
        if (&writer->segment_lists[record.segment_list] != segment_list)
            continue;
        struct text bytes = {writer->written.bytes + offset - record.length, record.length};
        error_number = make_room(writer, segment_list, &gather, &record);
        if (!error_number)
            error_number = add_piece(segment_list, &gather, bytes);
    }
    if (!error_number)
        error_number = flush(segment_list, &gather);
    /* The fault may lie with this file, as at a bad block or a size limit. */
    if (error_number && error_number != ENOSPC && error_number != EDQUOT)
        segment_list->sealed = true;
    segment_list->dirty = true;
    return error_number;
}

int log_writer_write(struct log_writer *writer)
{
    assert(writer->written.length == 0);
    int error_number = log_mend(writer);
    if (!error_number && !writer->claimed)
        error_number = log_head_sync(writer, false);

    struct buffer spare = writer->written;
    writer->written = writer->batch;
    writer->batch = spare;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS && !error_number; i++)
        if (writer->segment_lists[i].appended != writer->segment_lists[i].state.last)
            error_number = write_segment_list(writer, &writer->segment_lists[i]);
    return error_number;
}

void log_account(struct log_writer *writer, const struct record *record)
{
    struct segment_list *segment_list = &writer->segment_lists[record->segment_list];
    if (record->kind == RECORD_EVENT) {
        writer->events_ever++;
        segment_list->events++;
        segment_list->newest_event = record->position;
        segment_list->newest_event_bytes = record->length;
    }
    log_shared_assign_id(writer->shared, record->position, record->id);
    if (writer->observer.committed)
        writer->observer.committed(writer->observer.context, record);
}

/* The oldest segment that may hold bytes which are not committed. */
static uint64_t last_committed_segment(const struct segment_list *segment_list)
{
    uint64_t end = segment_list->shared->end_segment;
    return end > segment_list->shared->first_segment ? end - 1 : end;
}

static void show_segments(struct log_writer *writer, struct segment_list *segment_list)
{
    for (uint64_t i = last_committed_segment(segment_list); i < segment_list->end_segment; i++) {
        struct log_segment *segment = segment_list_segment(segment_list, i);
        segment_list->file_bytes += segment->written - segment->length;
        segment->length = segment->written;
    }
    if (segment_list->shared->end_segment != segment_list->end_segment) {
        segment_list->shared->end_segment = segment_list->end_segment;
        writer->shared->segment_lists_used |= UINT32_C(1) << (segment_list - writer->segment_lists);
    }
}

int log_writer_commit(struct log_writer *writer)
{
    uint64_t lasts[LOG_SEGMENT_LISTS];
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        lasts[i] = writer->segment_lists[i].state.last;
    uint64_t committed = writer->shared->committed;
    struct record record;
    for (size_t offset = 0; next_record(&writer->written, &offset, &record);)
        committed = lasts[record.segment_list] = record.position;
    int error_number = log_head_write(writer, committed, lasts);
    if (error_number)
        return error_number;

    for (size_t offset = 0; next_record(&writer->written, &offset, &record);) {
        if (record.kind == RECORD_LOST_RANGE)
            log_shared_add_lost_range(writer->shared,
                                      (struct log_lost_range){record.position, record.position});
        log_account(writer, &record);
    }
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *segment_list = &writer->segment_lists[i];
        if (segment_list->state.last != lasts[i])
            show_segments(writer, segment_list);
        segment_list->state.last = lasts[i];
    }
    writer->shared->committed = committed;
    empty_batch(&writer->written);
    return 0;
}

static int mend_segment_list(struct log_writer *writer, struct segment_list *segment_list)
{
    segment_list_close_file(segment_list);
    for (; segment_list->end_segment > segment_list->shared->end_segment;
         segment_list->end_segment--) {
        struct log_name name =
            segment_list_file(writer, segment_list, segment_list->end_segment - 1);
        if (unlinkat(writer->folder, name.text, 0) < 0 && errno != ENOENT)
            return errno;
    }
    if (segment_list->unsynced > last_committed_segment(segment_list))
        segment_list->unsynced = last_committed_segment(segment_list);
    if (segment_list->end_segment == segment_list->shared->first_segment)
        return 0;
    struct log_segment *segment = segment_list_segment(segment_list, segment_list->end_segment - 1);
    if (segment->written == segment->length)
        return 0;
    int fd = openat(writer->folder,
                    segment_list_file(writer, segment_list, segment_list->end_segment - 1).text,
                    O_WRONLY | O_CLOEXEC);
    int error_number = fd < 0 || ftruncate(fd, (off_t)segment->length) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (error_number && error_number != ENOENT)
        return error_number;
    segment->written = segment->length;
    return 0;
}

/* Their sequences will be used again, so nothing more may be written until they are gone. */
int log_mend(struct log_writer *writer)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *segment_list = &writer->segment_lists[i];
        int error_number = segment_list->torn ? mend_segment_list(writer, segment_list) : 0;
        if (error_number)
            return error_number;
        segment_list->torn = false;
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
        struct segment_list *segment_list = &writer->segment_lists[i];
        segment_list->torn =
            segment_list->torn || segment_list->appended != segment_list->state.last;
        segment_list->appended = segment_list->state.last;
    }
    (void)log_mend(writer); /* the next write tries again */
}

static void append_name(struct buffer *names, struct log_name name)
{
    buffer_append(names, &name, sizeof name);
}

void log_writer_take_unsynced(struct log_writer *writer, bool with_head, struct buffer *names)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list *segment_list = &writer->segment_lists[i];
        if (!segment_list->dirty)
            continue;
        uint64_t first = segment_list->shared->first_segment;
        for (uint64_t j = segment_list->unsynced > first ? segment_list->unsynced : first;
             j < segment_list->end_segment; j++) {
            append_name(names, segment_list_file(writer, segment_list, j));
            segment_list->unsynced = j;
        }
        segment_list->dirty = false;
    }
    if (with_head)
        append_name(names, (struct log_name){LOG_HEAD_FILE});
    if (writer->folder_changed)
        append_name(names, (struct log_name){"."});
    writer->folder_changed = false;
}
