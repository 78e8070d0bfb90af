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
    record->chain = log_chain_for(writer, record->topics);
    struct chain *chain = &writer->chains[record->chain];
    record->sequence = writer->appended + 1;
    record->previous = chain->appended;
    if (record->id.epoch == 0)
        record->id = (struct event_id){writer->epoch, record->sequence};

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
    writer->appended = chain->appended = record->sequence;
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

void chain_close_file(struct chain *chain)
{
    if (chain->fd >= 0)
        close(chain->fd);
    chain->fd = -1;
}

static int flush(struct chain *chain, struct gather *gather)
{
    if (gather->count == 0)
        return 0;
    ssize_t result = pwritev(chain->fd, gather->pieces, gather->count, (off_t)gather->offset);
    if (result < 0)
        return errno;
    /* Writing the rest of a short write either ends it or tells why not. */
    size_t done = (size_t)result;
    for (int i = 0; i < gather->count; i++) {
        struct text piece = {gather->pieces[i].iov_base, gather->pieces[i].iov_len};
        size_t skip = done < piece.length ? done : piece.length;
        int error =
            log_file_write_at(chain->fd, (struct text){piece.bytes + skip, piece.length - skip},
                              gather->offset + skip);
        if (error)
            return error;
        done -= skip;
        gather->offset += piece.length;
    }
    gather->count = 0;
    return 0;
}

static int add_piece(struct chain *chain, struct gather *gather, struct text bytes)
{
    struct log_segment *segment = chain_segment(chain, chain->end_segment - 1);
    struct iovec *last = gather->count > 0 ? &gather->pieces[gather->count - 1] : NULL;
    if (last && (const char *)last->iov_base + last->iov_len == bytes.bytes) {
        last->iov_len += bytes.length;
    } else {
        int error = gather->count == PIECES_MAX ? flush(chain, gather) : 0;
        if (error)
            return error;
        if (gather->count == 0)
            gather->offset = segment->written;
        gather->pieces[gather->count++] = (struct iovec){(void *)bytes.bytes, bytes.length};
    }
    segment->written += bytes.length;
    return 0;
}

static bool fits_last_segment(const struct chain *chain, const struct record *record)
{
    if (chain->sealed || chain->end_segment == chain->shared->first_segment)
        return false;
    const struct log_segment *segment = chain_segment(chain, chain->end_segment - 1);
    uint64_t length = segment->written + record->length;
    /* Once eviction has reached a segment it takes no more, so that its space can come back. */
    return length <= segment->capacity && length <= chain_segment_bytes(chain) &&
           chain->shared->floor < segment->first && record->sequence - segment->first <= UINT32_MAX;
}

static int start_segment(struct log_writer *writer, struct chain *chain,
                         const struct record *record)
{
    if (chain->end_segment - chain->shared->first_segment >= LOG_SEGMENTS)
        return ENOSPC;
    struct log_segment *segment = chain_segment(chain, chain->end_segment);
    uint64_t needed = LOG_FILE_HEADER_BYTES + record->length;
    segment->first = record->sequence;
    segment->capacity = needed > chain_segment_bytes(chain) ? needed : chain_segment_bytes(chain);
    segment->length = 0;
    segment->written = 0;

    chain_close_file(chain);
    chain->fd = openat(writer->folder, chain_file(writer, chain, chain->end_segment).text,
                       O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, LOG_FILE_MODE);
    if (chain->fd < 0)
        return errno;
    chain->end_segment++;
    chain->sealed = false;
    writer->folder_changed = true;
    return 0;
}

/* Makes the last segment one that is open and has room for the record. */
static int make_room(struct log_writer *writer, struct chain *chain, struct gather *gather,
                     const struct record *record)
{
    if (fits_last_segment(chain, record)) {
        if (chain->fd < 0)
            chain->fd =
                openat(writer->folder, chain_file(writer, chain, chain->end_segment - 1).text,
                       O_WRONLY | O_CLOEXEC);
        if (chain->fd >= 0)
            return 0;
    }
    int error = flush(chain, gather);
    if (!error)
        error = start_segment(writer, chain, record);
    return error ? error : add_piece(chain, gather, log_file_header());
}

static int write_chain(struct log_writer *writer, struct chain *chain)
{
    struct gather gather;
    gather.count = 0;
    struct record record;
    int error = 0;
    for (size_t offset = 0; !error && next_record(&writer->written, &offset, &record);) {
        if (&writer->chains[record.chain] != chain)
            continue;
        struct text bytes = {writer->written.bytes + offset - record.length, record.length};
        error = make_room(writer, chain, &gather, &record);
        if (!error)
            error = add_piece(chain, &gather, bytes);
    }
    if (!error)
        error = flush(chain, &gather);
    /* The fault may lie with this file, as at a bad block or a size limit. */
    if (error && error != ENOSPC && error != EDQUOT)
        chain->sealed = true;
    chain->dirty = true;
    return error;
}

int log_writer_write(struct log_writer *writer)
{
    assert(writer->written.length == 0);
    int error = log_mend(writer);
    if (!error && !writer->claimed)
        error = log_head_sync(writer, false);

    struct buffer spare = writer->written;
    writer->written = writer->batch;
    writer->batch = spare;
    for (size_t i = 0; i < LOG_CHAINS && !error; i++)
        if (writer->chains[i].appended != writer->chains[i].state.last)
            error = write_chain(writer, &writer->chains[i]);
    return error;
}

void log_account(struct log_writer *writer, const struct record *record)
{
    struct chain *chain = &writer->chains[record->chain];
    if (record->kind == RECORD_EVENT) {
        writer->events_ever++;
        chain->events++;
        chain->newest_event = record->sequence;
        chain->newest_event_bytes = record->length;
    }
    log_shared_name(writer->shared, record->sequence, record->id);
    if (writer->observer.committed)
        writer->observer.committed(writer->observer.context, record);
}

/* The oldest segment that may hold bytes which are not committed. */
static uint64_t last_committed_segment(const struct chain *chain)
{
    uint64_t end = chain->shared->end_segment;
    return end > chain->shared->first_segment ? end - 1 : end;
}

static void show_segments(struct log_writer *writer, struct chain *chain)
{
    for (uint64_t i = last_committed_segment(chain); i < chain->end_segment; i++) {
        struct log_segment *segment = chain_segment(chain, i);
        chain->file_bytes += segment->written - segment->length;
        segment->length = segment->written;
    }
    if (chain->shared->end_segment != chain->end_segment) {
        chain->shared->end_segment = chain->end_segment;
        writer->shared->chains_used |= UINT32_C(1) << (chain - writer->chains);
    }
}

int log_writer_commit(struct log_writer *writer)
{
    uint64_t lasts[LOG_CHAINS];
    for (size_t i = 0; i < LOG_CHAINS; i++)
        lasts[i] = writer->chains[i].state.last;
    uint64_t committed = writer->shared->committed;
    struct record record;
    for (size_t offset = 0; next_record(&writer->written, &offset, &record);)
        committed = lasts[record.chain] = record.sequence;
    int error = log_head_write(writer, committed, lasts);
    if (error)
        return error;

    for (size_t offset = 0; next_record(&writer->written, &offset, &record);) {
        if (record.kind == RECORD_HOLE)
            log_shared_add_hole(writer->shared,
                                (struct log_hole){record.sequence, record.sequence});
        log_account(writer, &record);
    }
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain *chain = &writer->chains[i];
        if (chain->state.last != lasts[i])
            show_segments(writer, chain);
        chain->state.last = lasts[i];
    }
    writer->shared->committed = committed;
    empty_batch(&writer->written);
    return 0;
}

static int mend_chain(struct log_writer *writer, struct chain *chain)
{
    chain_close_file(chain);
    for (; chain->end_segment > chain->shared->end_segment; chain->end_segment--) {
        struct log_name name = chain_file(writer, chain, chain->end_segment - 1);
        if (unlinkat(writer->folder, name.text, 0) < 0 && errno != ENOENT)
            return errno;
    }
    if (chain->unsynced > last_committed_segment(chain))
        chain->unsynced = last_committed_segment(chain);
    if (chain->end_segment == chain->shared->first_segment)
        return 0;
    struct log_segment *segment = chain_segment(chain, chain->end_segment - 1);
    if (segment->written == segment->length)
        return 0;
    int fd = openat(writer->folder, chain_file(writer, chain, chain->end_segment - 1).text,
                    O_WRONLY | O_CLOEXEC);
    int error = fd < 0 || ftruncate(fd, (off_t)segment->length) < 0 ? errno : 0;
    if (fd >= 0)
        close(fd);
    if (error && error != ENOENT)
        return error;
    segment->written = segment->length;
    return 0;
}

/* Their sequences will be used again, so nothing more may be written until they are gone. */
int log_mend(struct log_writer *writer)
{
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain *chain = &writer->chains[i];
        int error = chain->torn ? mend_chain(writer, chain) : 0;
        if (error)
            return error;
        chain->torn = false;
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
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain *chain = &writer->chains[i];
        chain->torn = chain->torn || chain->appended != chain->state.last;
        chain->appended = chain->state.last;
    }
    (void)log_mend(writer); /* the next write tries again */
}

static void append_name(struct buffer *names, struct log_name name)
{
    buffer_append(names, &name, sizeof name);
}

void log_writer_take_unsynced(struct log_writer *writer, bool with_head, struct buffer *names)
{
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain *chain = &writer->chains[i];
        if (!chain->dirty)
            continue;
        uint64_t first = chain->shared->first_segment;
        for (uint64_t j = chain->unsynced > first ? chain->unsynced : first; j < chain->end_segment;
             j++) {
            append_name(names, chain_file(writer, chain, j));
            chain->unsynced = j;
        }
        chain->dirty = false;
    }
    if (with_head)
        append_name(names, (struct log_name){LOG_HEAD_FILE});
    if (writer->folder_changed)
        append_name(names, (struct log_name){"."});
    writer->folder_changed = false;
}
