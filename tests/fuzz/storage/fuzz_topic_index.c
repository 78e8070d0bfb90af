/* The topic index's files. The input is decoded as a row and as a manifest. It is also the content
 * of a run's only block, with a right CRC, which no fuzzer would guess. That block is read as a
 * leaf, and as an inner block that may refer to itself. */
#include "base/util/binary_codec.h"
#include "broker/topics/manifest.h"
#include "shm/topics/row.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static void decode_row(struct text input)
{
    struct topic_row row, again;
    char bytes[TOPIC_ROW_MAX_BYTES];
    if (!topic_row_decode(input, &row))
        return;
    require(topic_row_decode((struct text){bytes, topic_row_encode(&row, bytes)}, &again));
    require(memcmp(&row, &again, sizeof row) == 0);
}

static void decode_manifest(struct text input)
{
    struct buffer content = {0};
    buffer_append_text(&content, log_file_header());
    buffer_append_text(&content, input);
    log_file_append_crc(&content);
    struct manifest manifest;
    struct text state;
    if (manifest_decode(buffer_text(&content), &manifest, &state))
        require(manifest.run_count <= INDEX_MAX_RUNS && state.length <= input.length);
    buffer_free(&content);
}

static struct block_ref append_block(struct buffer *file, struct text content)
{
    struct block_ref block = {file->length, content.length + BLOCK_CRC_BYTES};
    buffer_append_text(file, content);
    binary_put_u32(file, block_crc(content, 1, block.offset));
    return block;
}

static void check_entry(const struct run_entry *entry)
{
    uint64_t postings[RUN_ENTRY_POSTINGS];
    size_t count;
    require(entry->key.length <= INDEX_KEY_MAX_BYTES);
    require(entry->value.length <= INDEX_VALUE_MAX_BYTES);
    if (run_entry_postings(entry, postings, &count))
        for (size_t i = 0; i < count; i++)
            require(postings[i] > (i > 0 ? postings[i - 1] : entry->previous));
}

static void read_run(struct run *run, struct block_cache *cache, size_t most_entries)
{
    struct run_cursor cursor = {.run = run, .cache = cache};
    enum index_result result = run_cursor_seek(&cursor, TEXT(""), 0);
    for (; result == INDEX_OK && cursor.entry.key.bytes; result = run_cursor_next(&cursor)) {
        require(most_entries-- > 0);
        check_entry(&cursor.entry);
        struct run_entry found;
        struct index_key key = {cursor.entry.key, cursor.entry.bound};
        if (run_find(run, cache, &key, cursor.entry.bound, &found) == INDEX_OK && found.key.bytes)
            check_entry(&found);
    }
    buffer_free(&cursor.leaf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = fuzz_text(data, size);
    decode_row(input);
    decode_manifest(input);

    char full_filter[RUN_FILTER_BLOCK_BYTES];
    memset(full_filter, 0xff, sizeof full_filter);
    struct buffer file = {0};
    struct run run = run_from(&(struct run_info){.number = 1, .filter_blocks = 1});
    run.info.root = append_block(&file, input);
    run.info.filter_offset =
        append_block(&file, (struct text){full_filter, sizeof full_filter}).offset;
    run.file.fd = memfd_create("run", 0);
    require(write(run.file.fd, file.bytes, file.length) == (ssize_t)file.length);

    struct block_cache *cache = block_cache_new(-1, 0, true);
    for (run.info.height = 1; run.info.height <= 3; run.info.height++)
        read_run(&run, cache, size);
    block_cache_free(cache);
    run_file_close(&run.file);
    buffer_free(&file);
    return 0;
}
