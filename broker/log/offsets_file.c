/* Encodes and decodes offsets files. The layout is in docs/reference/history-format.md. */
#include "broker/log/offsets_file.h"

#include "base/util/binary_codec.h"

void offsets_file_encode(const struct log_offsets *table, struct offsets_extent extent,
                         uint32_t secret, struct buffer *content)
{
    uint32_t count = table->count;
    log_file_append_header(content, secret);
    binary_put_u64(content, extent.length);
    binary_put_u64(content, extent.last);
    binary_put_u32(content, count);
    for (uint32_t i = 0; i < count; i++) {
        binary_put_u64(content, table->positions[i]);
        binary_put_u32(content, table->offsets[i]);
    }
    log_file_append_crc(content);
}

/* Leaves the reader after the extent. */
static bool read_extent(struct text content, uint32_t secret, struct binary_reader *reader,
                        struct offsets_extent *extent)
{
    if (!log_file_check_crc(content, &reader->rest) ||
        log_file_parse_header(content).secret != secret)
        return false;
    extent->length = binary_get_u64(reader);
    extent->last = binary_get_u64(reader);
    return !reader->failed;
}

bool offsets_file_extent(struct text content, uint32_t secret, struct offsets_extent *extent)
{
    return read_extent(content, secret, &(struct binary_reader){0}, extent);
}

bool offsets_file_decode(struct text content, uint32_t secret, uint64_t file_bytes,
                         struct log_offsets *table, struct offsets_extent *extent)
{
    struct binary_reader reader = {0};
    if (!read_extent(content, secret, &reader, extent))
        return false;
    uint32_t count = binary_get_u32(&reader);
    if (count > LOG_OFFSETS_PER_SEGMENT || extent->length > file_bytes)
        return false;
    uint64_t position = 0;
    uint32_t offset = 0;
    for (uint32_t i = 0; i < count; i++) {
        table->positions[i] = binary_get_u64(&reader);
        table->offsets[i] = binary_get_u32(&reader);
        if (table->positions[i] <= position || table->offsets[i] <= offset)
            return false;
        position = table->positions[i];
        offset = table->offsets[i];
    }
    if (!binary_is_done(&reader) || position > extent->last || offset >= extent->length)
        return false;
    table->count = count;
    return true;
}
