/* Builds the B-tree from the bottom up. Each level has one block under construction. A full block
 * is written out, and its last key becomes an item of the level above. */
#include "broker/topics/run_writer.h"

#include "base/util/varint.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define WRITE_BYTES (64u << 10)
#define FILTER_BITS_PER_KEY 12
#define FILTER_MAX_BYTES (8u << 20)
/* With long keys, an inner block grows beyond BLOCK_BYTES to keep the tree low. */
#define MIN_CHILDREN 8
#define ITEM_MAX_BYTES \
    (INDEX_KEY_MAX_BYTES + INDEX_VALUE_MAX_BYTES + (RUN_ENTRY_POSTINGS + 4) * VARINT_MAX_BYTES)

struct level {
    struct buffer items, ends;
    size_t last_start, last_head_length; /* of the last item's key and bound */
};

struct run_writer {
    int folder, fd, errnum;
    struct hash_key hash_key;
    struct run_info info; /* `bytes` includes `output` */
    struct buffer output;
    struct level levels[RUN_MAX_HEIGHT];
    uint8_t *filter;
    /* Of the present key: the postings that are not in an entry yet, and the one before those. */
    uint64_t postings[RUN_ENTRY_POSTINGS];
    size_t posting_count;
    uint64_t previous;
};

struct run_writer *run_writer_new(int folder, uint64_t number, const struct hash_key *hash_key,
                                  uint64_t most_keys)
{
    struct run_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->folder = folder;
    writer->hash_key = *hash_key;
    writer->info.number = number;
    uint64_t filter_bytes = min_u64(most_keys * FILTER_BITS_PER_KEY / 8, FILTER_MAX_BYTES);
    writer->info.filter_blocks = filter_bytes / RUN_FILTER_BLOCK_BYTES + 1;
    writer->filter = calloc(writer->info.filter_blocks, RUN_FILTER_BLOCK_BYTES);
    writer->fd = writer->filter ? openat(folder, run_file_name(number).text,
                                         O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, LOG_FILE_MODE)
                                : -1;
    if (writer->fd < 0) {
        free(writer->filter);
        free(writer);
        return NULL;
    }
    buffer_append_text(&writer->output, log_file_header());
    writer->info.bytes = log_file_header().length;
    return writer;
}

void run_writer_fail(struct run_writer *writer, int errnum)
{
    if (!writer->errnum)
        writer->errnum = errnum;
}

bool run_writer_has_failed(const struct run_writer *writer)
{
    return writer->errnum != 0;
}

static void write_output(struct run_writer *writer)
{
    if (writer->output.failed)
        run_writer_fail(writer, ENOMEM);
    if (!writer->errnum)
        writer->errnum = log_file_write_at(writer->fd, buffer_text(&writer->output),
                                           writer->info.bytes - writer->output.length);
    buffer_clear(&writer->output);
}

static struct block_ref write_block(struct run_writer *writer, struct text content)
{
    struct block_ref block = {writer->info.bytes, content.length + BLOCK_CRC_BYTES};
    buffer_append_text(&writer->output, content);
    binary_put_u32(&writer->output, block_crc(content, writer->info.number, block.offset));
    writer->info.bytes += block.length;
    if (writer->output.length >= WRITE_BYTES)
        write_output(writer);
    return block;
}

static void put_u16(struct buffer *out, size_t number)
{
    uint8_t bytes[] = {(uint8_t)number, (uint8_t)(number >> 8)};
    buffer_append(out, bytes, sizeof bytes);
}

/* An item, and how many of its bytes are its key and bound. */
struct item {
    size_t length, head_length;
    char bytes[ITEM_MAX_BYTES];
};

/* Writes the level's block, and makes the item that refers to it. */
static void close_block(struct run_writer *writer, struct level *level, struct item *out)
{
    put_u16(&level->ends, level->ends.length / 2);
    buffer_append_text(&level->items, buffer_text(&level->ends));
    out->length = out->head_length = 0;
    if (level->items.failed || level->ends.failed) {
        run_writer_fail(writer, ENOMEM);
        return;
    }
    writer->info.root = write_block(writer, buffer_text(&level->items));
    out->head_length = level->last_head_length;
    memcpy(out->bytes, level->items.bytes + level->last_start, out->head_length);
    char *end = varint_write(out->bytes + out->head_length, writer->info.root.offset);
    out->length = (size_t)(varint_write(end, writer->info.root.length) - out->bytes);
    buffer_clear(&level->items);
    buffer_clear(&level->ends);
}

static bool has_room(const struct level *level, size_t depth, const struct item *item)
{
    return level->ends.length / 2 < (depth == 0 ? 1 : MIN_CHILDREN) ||
           level->items.length + item->length + level->ends.length + 4 + BLOCK_CRC_BYTES <=
               BLOCK_BYTES;
}

static void append_item(struct level *level, const struct item *item)
{
    level->last_start = level->items.length;
    level->last_head_length = item->head_length;
    buffer_append(&level->items, item->bytes, item->length);
    put_u16(&level->ends, level->items.length);
}

/* Overwrites *item. */
static void add_item(struct run_writer *writer, size_t depth, struct item *item)
{
    struct item other;
    for (struct item *above = &other; depth < RUN_MAX_HEIGHT && !writer->errnum; depth++) {
        struct level *level = &writer->levels[depth];
        writer->info.height = max_u64(writer->info.height, depth + 1);
        bool fits = has_room(level, depth, item);
        if (!fits)
            close_block(writer, level, above);
        append_item(level, item);
        if (fits)
            return;
        struct item *spent = item;
        item = above;
        above = spent;
    }
    run_writer_fail(writer, EFBIG);
}

static void add_entry(struct run_writer *writer, struct text key, uint64_t bound,
                      enum value_state state, struct text value)
{
    struct item item;
    char *end = varint_write(item.bytes, key.length);
    end += text_copy(end, key).length;
    end = varint_write(end, bound + 1);
    item.head_length = (size_t)(end - item.bytes);
    if (state == VALUE_PRESENT) {
        end = varint_write(end, value.length + 1);
        end += text_copy(end, value).length;
    } else {
        end = varint_write(end, state);
    }
    end = varint_write(end, writer->previous);
    for (size_t i = 0; i < writer->posting_count; i++) {
        end = varint_write(end, writer->postings[i] - writer->previous);
        writer->previous = writer->postings[i];
    }
    writer->posting_count = 0;
    item.length = (size_t)(end - item.bytes);
    add_item(writer, 0, &item);
}

void run_writer_add_posting(struct run_writer *writer, struct text key, uint64_t posting)
{
    if (writer->posting_count == RUN_ENTRY_POSTINGS)
        add_entry(writer, key, writer->postings[RUN_ENTRY_POSTINGS - 1], VALUE_UNSET, TEXT_ABSENT);
    writer->postings[writer->posting_count++] = posting;
}

void run_writer_end_key(struct run_writer *writer, struct text key, enum value_state state,
                        struct text value)
{
    if (state == VALUE_UNSET && writer->posting_count == 0)
        return;
    add_entry(writer, key, RUN_LAST_BOUND, state, value);
    writer->previous = 0;
    writer->info.keys++;

    uint64_t hash = hash_text(&writer->hash_key, key);
    uint8_t *line =
        writer->filter + run_filter_line(hash, writer->info.filter_blocks) * RUN_FILTER_LINE_BYTES;
    for (unsigned probe = 0; probe < RUN_FILTER_PROBES; probe++) {
        unsigned bit = run_filter_bit(hash, probe);
        line[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
}

static void write_rest(struct run_writer *writer)
{
    for (size_t depth = 0; depth < writer->info.height && !writer->errnum; depth++) {
        struct item item;
        close_block(writer, &writer->levels[depth], &item);
        if (depth + 1 < writer->info.height)
            add_item(writer, depth + 1, &item);
    }
    writer->info.filter_offset = writer->info.bytes;
    for (size_t i = 0; i < writer->info.filter_blocks; i++)
        write_block(writer, (struct text){(const char *)writer->filter + i * RUN_FILTER_BLOCK_BYTES,
                                          RUN_FILTER_BLOCK_BYTES});
    write_output(writer);
}

int run_writer_finish(struct run_writer *writer, struct run_info *info)
{
    if (writer->info.keys > 0)
        write_rest(writer);
    if (close(writer->fd) < 0)
        run_writer_fail(writer, errno);
    int errnum = writer->errnum;
    if (errnum || writer->info.keys == 0)
        unlinkat(writer->folder, run_file_name(writer->info.number).text, 0);
    *info = writer->info;
    for (size_t depth = 0; depth < RUN_MAX_HEIGHT; depth++) {
        buffer_free(&writer->levels[depth].items);
        buffer_free(&writer->levels[depth].ends);
    }
    buffer_free(&writer->output);
    free(writer->filter);
    free(writer);
    return errnum;
}
