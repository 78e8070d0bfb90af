/* Reads and writes the two files that hold what recovery cannot learn from the segments.
 *
 * The head file is rewritten in place at each commit. It records where each segment list ends, so
 * that a truncated or deleted segment is noticed, and whether the last run closed the log.
 *
 * The checkpoint is replaced from time to time. It keeps what must outlive evicted records: the
 * table of epochs, the lost ranges and the eviction marks. */
#include "broker/log/writer_internal.h"

#include "base/os/disk_task.h"
#include "base/util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    HEAD_CLOSED = 1,
    HEAD_ALWAYS_SYNCED = 2,
    HEAD_BACKUP = 4,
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

/* The head is written often, and most logs have one list, so unused lists are left out. */
static uint8_t count_lists_in_use(const struct log_writer *writer)
{
    uint8_t count = 0;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        count += writer->lists[i].appended > 0;
    return count;
}

static void put_list(struct buffer *out, const struct segment_list *list, size_t index,
                     uint64_t last)
{
    binary_put_u8(out, (uint8_t)index);
    binary_put_u8(out, (uint8_t)list->state.keep);
    binary_put_u8(out, list->state.holds_kept);
    binary_put_u64(out, list->shared->evicted_through);
    binary_put_u64(out, last);
    binary_put_u64(out, list->state.class_hash);
    binary_put_u64(out, list->state.max_bytes);
    binary_put_u64(out, list->state.max_age_ms);
}

static void get_list(struct binary_reader *reader, uint32_t version, size_t index,
                     struct log_head *out)
{
    struct segment_list_state state = {0};
    if (version > 1) {
        index = binary_get_u8(reader);
        state.keep = (enum config_keep)min_u64(binary_get_u8(reader), KEEP_ALL);
        state.holds_kept = binary_get_u8(reader);
    }
    index %= LOG_SEGMENT_LISTS;
    out->evicted_through[index] = binary_get_u64(reader);
    state.last = binary_get_u64(reader);
    state.class_hash = binary_get_u64(reader);
    state.max_bytes = binary_get_u64(reader);
    state.max_age_ms = binary_get_u64(reader);
    out->lists[index] = state;
}

static void encode_head(const struct log_writer *writer, uint64_t committed,
                        const uint64_t lasts[LOG_SEGMENT_LISTS], uint8_t flags, struct buffer *out)
{
    const struct log_shared *shared = writer->shared;
    uint64_t epochs = shared->epoch_count;
    uint8_t count = count_lists_in_use(writer);

    buffer_clear(out);
    log_file_append_header(out, writer->secret);
    binary_put_u8(out, count);
    binary_put_u8(out, flags);
    buffer_append(out, writer->boot_id, BOOT_ID_BYTES);
    binary_put_u64(out, shared->origin);
    binary_put_u64(out, committed);
    put_epoch(out, epochs > 0 ? shared->epochs[(epochs - 1) % LOG_EPOCHS] : (struct log_epoch){0});
    binary_put_u64(out, writer->format2_from);
    binary_put_u64(out, writer->erased_through);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        const struct segment_list *list = &writer->lists[i];
        if (list->appended > 0)
            put_list(out, list, i, lasts ? lasts[i] : list->state.last);
    }
    log_file_append_crc(out);
}

static uint8_t run_flags(const struct log_writer *writer, bool closed)
{
    return (closed ? HEAD_CLOSED : 0) | (writer->always_synced ? HEAD_ALWAYS_SYNCED : 0);
}

void log_head_encode_for_backup(const struct log_writer *writer, struct buffer *out)
{
    encode_head(writer, writer->shared->committed, NULL, HEAD_BACKUP, out);
}

/* This is a single write within one page, so a crash of the process cannot leave it half done.
 * Writing through a mapping would be cheaper, but raises SIGBUS on a full copy-on-write file
 * system. */
static int write_head_file(struct log_writer *writer)
{
    if (writer->head.failed)
        return ENOMEM;
    if (writer->head_fd < 0)
        writer->head_fd = DISK_CALL(
            openat(writer->folder, LOG_HEAD_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, LOG_FILE_MODE));
    if (writer->head_fd < 0)
        return errno;
    return DISK_CALL(log_file_write_at(writer->head_fd, buffer_text(&writer->head), 0));
}

int log_head_write(struct log_writer *writer, uint64_t committed,
                   const uint64_t lasts[LOG_SEGMENT_LISTS])
{
    encode_head(writer, committed, lasts, run_flags(writer, false), &writer->head);
    return write_head_file(writer);
}

int log_head_sync(struct log_writer *writer, bool closed)
{
    encode_head(writer, writer->shared->committed, NULL, run_flags(writer, closed), &writer->head);
    int errnum = write_head_file(writer);
    if (!errnum &&
        (DISK_CALL(fdatasync(writer->head_fd)) < 0 || DISK_CALL(fsync(writer->folder)) < 0))
        errnum = errno;
    writer->head_marked_open = !errnum && !closed;
    return errnum;
}

bool log_head_stays_open(const struct log_writer *writer)
{
    const struct log_head *head = &writer->head_at_start;
    return head->is_present && !head->closed && !head->is_backup &&
           head->always_synced == writer->always_synced &&
           memcmp(head->boot_id, writer->boot_id, BOOT_ID_BYTES) == 0;
}

static bool decode_head(struct text content, struct log_head *out)
{
    struct binary_reader reader = {.rest = content};
    uint32_t version =
        log_file_parse_header(binary_get_bytes(&reader, LOG_FILE_HEADER_BYTES)).version;
    uint8_t count = binary_get_u8(&reader);
    uint8_t flags = binary_get_u8(&reader);
    struct text boot_id = binary_get_bytes(&reader, BOOT_ID_BYTES);
    out->closed = flags & HEAD_CLOSED;
    out->always_synced = flags & HEAD_ALWAYS_SYNCED;
    out->is_backup = flags & HEAD_BACKUP;
    out->origin = binary_get_u64(&reader);
    out->committed = binary_get_u64(&reader);
    out->epoch = get_epoch(&reader);
    if (version > 1) {
        out->format2_from = binary_get_u64(&reader);
        out->erased_through = binary_get_u64(&reader);
    }
    for (size_t i = 0; i < count; i++)
        get_list(&reader, version, i, out);
    binary_get_u32(&reader);
    /* Ignore any bytes after the CRC. They are left over from an earlier, longer head. */
    struct text body;
    content.length -= reader.rest.length;
    if (reader.failed || !log_file_check_crc(content, &body))
        return false;
    memcpy(out->boot_id, boot_id.bytes, BOOT_ID_BYTES);
    return true;
}

static void apply_head(struct log_writer *writer, const struct log_head *head, uint32_t secret)
{
    writer->shared->origin = head->origin;
    writer->erased_through = head->erased_through;
    if (secret != 0) {
        writer->secret = secret;
        writer->format2_from = head->format2_from;
    }
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        if (head->lists[i].last == 0)
            continue;
        writer->shared->lists_used |= UINT32_C(1) << i;
        writer->lists[i].state = head->lists[i];
    }
}

void log_head_read(struct log_writer *writer)
{
    struct buffer content = {0};
    struct log_head *head = &writer->head_at_start;
    head->is_present = log_file_read(writer->folder, LOG_HEAD_FILE, &content) == 0 &&
                       decode_head(buffer_text(&content), head);
    if (head->is_present)
        apply_head(writer, head, log_file_parse_header(buffer_text(&content)).secret);
    else
        *head = (struct log_head){0};
    buffer_free(&content);

    /* The checkpoint has been read, and either file may be the newer. */
    for (uint32_t used = writer->shared->lists_used; used; used &= used - 1) {
        int i = __builtin_ctz(used);
        head->evicted_through[i] =
            max_u64(head->evicted_through[i], writer->lists[i].shared->evicted_through);
    }
}

void log_ids_and_losses_encode(const struct log_shared *shared, struct buffer *out)
{
    uint64_t start = log_ring_start(shared->epoch_count, LOG_EPOCHS);
    binary_put_u64(out, shared->epoch_count - start);
    for (uint64_t i = start; i < shared->epoch_count; i++)
        put_epoch(out, shared->epochs[i % LOG_EPOCHS]);

    const struct log_lost_ranges *lost = &shared->lost_ranges[shared->lost_ranges_version % 2];
    binary_put_u64(out, lost->count);
    for (size_t i = 0; i < lost->count; i++) {
        binary_put_u64(out, lost->ranges[i].first);
        binary_put_u64(out, lost->ranges[i].last);
        binary_put_u64(out, lost->ranges[i].time_ms);
    }
}

void log_ids_and_losses_decode(struct log_shared *shared, uint32_t version,
                               struct binary_reader *reader)
{
    for (uint64_t count = binary_get_u64(reader); count > 0 && !reader->failed; count--) {
        struct log_epoch epoch = get_epoch(reader);
        if (!reader->failed)
            log_shared_assign_id(shared, epoch.position, epoch.id);
    }
    for (uint64_t count = binary_get_u64(reader); count > 0 && !reader->failed; count--) {
        struct log_lost_range range;
        range.first = binary_get_u64(reader);
        range.last = binary_get_u64(reader);
        range.time_ms = version > 1 ? binary_get_u64(reader) : clock_wall_ms();
        if (range.first > 0 && range.first <= range.last)
            log_shared_add_lost_range(shared, range);
    }
}

uint64_t log_writer_checkpoint_version(const struct log_writer *writer)
{
    return writer->checkpoint_version + writer->shared->epoch_count +
           writer->shared->lost_ranges_version;
}

void log_writer_checkpoint(const struct log_writer *writer, struct buffer *content)
{
    const struct log_shared *shared = writer->shared;
    log_file_append_header(content, writer->secret);
    binary_put_u64(content, writer->format2_from);
    binary_put_u64(content, shared->origin);
    binary_put_u64(content, shared->committed);
    binary_put_u64(content, shared->last_evicted_entry);
    binary_put_u64(content, shared->uncertain_through);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        binary_put_u64(content,
                       shared->lists_used >> i & 1 ? shared->segments.lists[i].evicted_through : 0);
    log_ids_and_losses_encode(shared, content);
    if (writer->marks)
        eviction_marks_encode(writer->marks, content);
    log_file_append_crc(content);
}

static void decode_checkpoint(struct log_writer *writer, struct log_header header, struct text body)
{
    struct log_shared *shared = writer->shared;
    struct binary_reader reader = {.rest = body};
    if (header.version > 1) {
        writer->secret = header.secret;
        writer->format2_from = binary_get_u64(&reader);
    }
    shared->origin = binary_get_u64(&reader);
    shared->committed = binary_get_u64(&reader);
    shared->last_evicted_entry = binary_get_u64(&reader);
    shared->uncertain_through = binary_get_u64(&reader);
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        uint64_t evicted_through = binary_get_u64(&reader);
        if (evicted_through > 0) {
            shared->segments.lists[i].evicted_through = evicted_through;
            shared->lists_used |= UINT32_C(1) << i;
        }
    }
    log_ids_and_losses_decode(shared, header.version, &reader);
    writer->checkpoint_has_marks = reader.rest.length > 0;
    if (writer->checkpoint_has_marks)
        eviction_marks_decode(writer->marks, &reader);
}

void log_checkpoint_read(struct log_writer *writer)
{
    struct buffer content = {0};
    struct text body;
    writer->has_checkpoint = log_file_read(writer->folder, LOG_CHECKPOINT_FILE, &content) == 0 &&
                             log_file_check_crc(buffer_text(&content), &body);
    if (writer->has_checkpoint)
        decode_checkpoint(writer, log_file_parse_header(buffer_text(&content)), body);
    buffer_free(&content);
}
