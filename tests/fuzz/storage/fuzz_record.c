/* Fuzzes the decoder of log records. The input is searched as it is, and
 * again after its length and CRC have been corrected, because a fuzzer would never guess those. */
#include "shm/log/record.h"
#include "tests/fuzz/fuzz.h"

static void search(struct text rest)
{
    struct record record;
    size_t skipped;
    while (record_find(rest, 0, 0, &skipped, &record) == RECORD_FOUND) {
        require(record.length >= RECORD_HEADER_BYTES && skipped + record.length <= rest.length);
        struct text whole = {rest.bytes + skipped, record.length};
        require_within(record.topics, whole);
        require_within(record.key, whole);
        require_within(record.wire, whole);
        rest = text_skip(rest, skipped + record.length);
    }
    require(skipped == rest.length);
    /* When more of the file follows, the search must ask for more bytes than it was given. */
    require(record_find(rest, UINT32_MAX, 0, &skipped, &record) == RECORD_SHORT);
    require(record.length > rest.length - skipped && record.length <= RECORD_MAX_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = fuzz_text(data, size);
    search(input);
    if (size < RECORD_HEADER_BYTES)
        return 0;
    struct buffer with_crc = {.bytes = malloc(size), .length = size, .capacity = size};
    require(with_crc.bytes);
    memcpy(with_crc.bytes, data, size);
    record_end(&with_crc, 0);
    search(buffer_text(&with_crc));
    buffer_free(&with_crc);
    return 0;
}
