/* Reads and writes the two files that hold what recovery cannot learn from the segments.
 *
 * The head file is rewritten in place at each commit. It records where each segment list ends, so
 * that a truncated or deleted segment is noticed, and whether the last run closed the log.
 *
 * The checkpoint is replaced from time to time. It keeps what must outlive evicted records: the
 * table of epochs, the lost ranges and the eviction marks. */
#include "broker/log/writer_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    HEAD_CLOSED = 1,
    HEAD_ALWAYS_SYNCED = 2,
};

static void put_epoch(struct buffer *out, struct log_epoch epoch)
{
    binary_put_u64(out, epoch.position);
    binary_put_u64(out, epoch.id.epoch);
    binary_put_u64(out, epoch.id.number);
}

static struct log_epoch get_epoch(struct binary_reader *reader)
{
    struct log_epoch epoch;
    epoch.position = binary_get_u64(reader);
    epoch.id.epoch = binary_get_u64(reader);
    epoch.id.number = binary_get_u64(reader);
    return epoch;
}

/* The head file is written often, so it leaves out the unused lists at the end. Lists are assigned
 * from the lowest index up, and most logs use only one. */
static uint8_t count_lists_in_use(const struct log_writer *writer)
{
    uint8_t count = LOG_SEGMENT_LISTS;
    while (count > 1 && writer->lists[count - 1].appended == 0)
        count--;
    return count;
}

static void encode_head(struct log_writer *writer, uint64_t committed,
                        const uint64_t lasts[LOG_SEGMENT_LISTS], bool closed)
{
    const struct log_shared *shared = writer->shared;
    struct buffer *out = &writer->head;
    uint64_t epochs = shared->epoch_count;
    uint8_t count = count_lists_in_use(writer);

    buffer_clear(out);
    buffer_append_text(out, log_file_header());
    binary_put_u8(out, count);
    binary_put_u8(out,
                  (closed ? HEAD_CLOSED : 0) | (writer->always_synced ? HEAD_ALWAYS_SYNCED : 0));
    buffer_append(out, writer->boot_id, BOOT_ID_BYTES);
    binary_put_u64(out, shared->origin);
    binary_put_u64(out, committed);
    put_epoch(out, epochs > 0 ? shared->epochs[(epochs - 1) % LOG_EPOCHS] : (struct log_epoch){0});
    for (size_t i = 0; i < count; i++) {
        const struct segment_list *list = &writer->lists[i];
        binary_put_u64(out, list->shared->evicted_through);
        binary_put_u64(out, lasts[i]);
        binary_put_u64(out, list->state.class_hash);
        binary_put_u64(out, list->state.max_bytes);
        binary_put_u64(out, list->state.max_age_ms);
    }
    log_file_append_crc(out);
}

/* This is a single write within one page, so a crash of the process cannot leave it half done.
 * Writing through a mapping would be cheaper, but raises SIGBUS on a full copy-on-write file
 * system. */
static int write_head_file(struct log_writer *writer)
{
    if (writer->head.failed)
        return ENOMEM;
    if (writer->head_fd < 0)
        writer->head_fd =
            openat(writer->folder, LOG_HEAD_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, LOG_FILE_MODE);
    if (writer->head_fd < 0)
        return errno;
    return log_file_write_at(writer->head_fd, buffer_text(&writer->head), 0);
}

int log_head_write(struct log_writer *writer, uint64_t committed,
                   const uint64_t lasts[LOG_SEGMENT_LISTS])
{
    encode_head(writer, committed, lasts, false);
    return write_head_file(writer);
}

int log_head_sync(struct log_writer *writer, bool closed)
{
    uint64_t lasts[LOG_SEGMENT_LISTS];
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        lasts[i] = writer->lists[i].state.last;
    encode_head(writer, writer->shared->committed, lasts, closed);
    int errnum = write_head_file(writer);
    if (!errnum && (fdatasync(writer->head_fd) < 0 || fsync(writer->folder) < 0))
        errnum = errno;
    writer->head_marked_open = !errnum && !closed;
    return errnum;
}

static bool decode_head(struct text content, struct log_head *out)
{
    struct binary_reader reader = {.rest = content};
    binary_get_bytes(&reader, LOG_FILE_HEADER_BYTES);
    uint8_t count = binary_get_u8(&reader);
    uint8_t flags = binary_get_u8(&reader);
    struct text boot_id = binary_get_bytes(&reader, BOOT_ID_BYTES);
    out->closed = flags & HEAD_CLOSED;
    out->always_synced = flags & HEAD_ALWAYS_SYNCED;
    out->origin = binary_get_u64(&reader);
    out->committed = binary_get_u64(&reader);
    out->epoch = get_epoch(&reader);
    for (size_t i = 0; i < count && i < LOG_SEGMENT_LISTS; i++) {
        out->evicted_through[i] = binary_get_u64(&reader);
        out->lists[i].last = binary_get_u64(&reader);
        out->lists[i].class_hash = binary_get_u64(&reader);
        out->lists[i].max_bytes = binary_get_u64(&reader);
        out->lists[i].max_age_ms = binary_get_u64(&reader);
    }
    binary_get_u32(&reader);
    /* Ignore any bytes after the CRC. They are left over from an earlier, longer head. */
    struct text body;
    content.length -= reader.rest.length;
    if (reader.failed || !log_file_check_crc(content, &body))
        return false;
    memcpy(out->boot_id, boot_id.bytes, BOOT_ID_BYTES);
    return true;
}

bool log_head_read(int folder, struct log_head *out)
{
    struct buffer content = {0};
    *out = (struct log_head){0};
    bool good = log_file_read(folder, LOG_HEAD_FILE, &content) == 0 &&
                decode_head(buffer_text(&content), out);
    if (!good)
        *out = (struct log_head){0};
    buffer_free(&content);
    return good;
}

uint64_t log_writer_checkpoint_version(const struct log_writer *writer)
{
    return writer->checkpoint_version + writer->shared->epoch_count +
           writer->shared->lost_range_count;
}

void log_writer_checkpoint(const struct log_writer *writer, struct buffer *content)
{
    const struct log_shared *shared = writer->shared;
    buffer_append_text(content, log_file_header());
    binary_put_u64(content, shared->origin);
    binary_put_u64(content, shared->committed);
    binary_put_u64(content, shared->last_evicted_entry);
    binary_put_u64(content, shared->uncertain_through);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        binary_put_u64(content, shared->lists_used >> i & 1 ? shared->lists[i].evicted_through : 0);

    uint64_t start = log_ring_start(shared->epoch_count, LOG_EPOCHS);
    binary_put_u64(content, shared->epoch_count - start);
    for (uint64_t i = start; i < shared->epoch_count; i++)
        put_epoch(content, shared->epochs[i % LOG_EPOCHS]);

    start = log_ring_start(shared->lost_range_count, LOG_LOST_RANGES);
    binary_put_u64(content, shared->lost_range_count - start);
    for (uint64_t i = start; i < shared->lost_range_count; i++) {
        binary_put_u64(content, shared->lost_ranges[i % LOG_LOST_RANGES].first);
        binary_put_u64(content, shared->lost_ranges[i % LOG_LOST_RANGES].last);
    }
    eviction_marks_encode(&shared->eviction_marks, content);
    log_file_append_crc(content);
}

static void decode_checkpoint(struct log_shared *shared, struct text body,
                              struct buffer *lost_ranges)
{
    struct binary_reader reader = {.rest = body};
    shared->origin = binary_get_u64(&reader);
    shared->committed = binary_get_u64(&reader);
    shared->last_evicted_entry = binary_get_u64(&reader);
    shared->uncertain_through = binary_get_u64(&reader);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        uint64_t evicted_through = binary_get_u64(&reader);
        if (evicted_through > 0) {
            shared->lists[i].evicted_through = evicted_through;
            shared->lists_used |= UINT32_C(1) << i;
        }
    }
    for (uint64_t count = binary_get_u64(&reader); count > 0 && !reader.failed; count--) {
        struct log_epoch epoch = get_epoch(&reader);
        log_shared_assign_id(shared, epoch.position, epoch.id);
    }
    for (uint64_t count = binary_get_u64(&reader); count > 0 && !reader.failed; count--) {
        struct log_lost_range lost_range;
        lost_range.first = binary_get_u64(&reader);
        lost_range.last = binary_get_u64(&reader);
        buffer_append(lost_ranges, &lost_range, sizeof lost_range);
    }
    eviction_marks_decode(&shared->eviction_marks, &reader);
}

bool log_checkpoint_read(struct log_writer *writer, struct buffer *lost_ranges)
{
    struct buffer content = {0};
    struct text body;
    bool good = log_file_read(writer->folder, LOG_CHECKPOINT_FILE, &content) == 0 &&
                log_file_check_crc(buffer_text(&content), &body);
    if (good)
        decode_checkpoint(writer->shared, body, lost_ranges);
    buffer_free(&content);
    return good;
}
