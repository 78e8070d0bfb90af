/* Fuzzes HTTP/1 heads and bodies. The result must be the same however the bytes are split into
 * reads. */
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/requests/http1_transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const size_t largest_reads[] = {1, 17};
    struct buffer whole = {0}, split = {0};
    h1_transcript(fuzz_text(data, size), SIZE_MAX, 0, &whole);
    for (size_t i = 0; i < COUNT_OF(largest_reads); i++) {
        h1_transcript(fuzz_text(data, size), largest_reads[i], (uint32_t)size, &split);
        require(text_equals(buffer_text(&whole), buffer_text(&split)));
    }
    buffer_free(&whole);
    buffer_free(&split);
    return 0;
}
