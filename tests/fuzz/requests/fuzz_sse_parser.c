/* Fuzzes the parser of relayed bodies, whose result must not depend on how the bytes are split, and
 * the decoder of the batches that carry its events to the master. */
#include "shm/ipc/relay_batch.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/requests/sse_transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text body = fuzz_text(data, size);
    struct buffer whole = {0}, pieces = {0};
    for (enum split split = SPLIT_SSE; split <= SPLIT_LINES; split++) {
        const struct sse_parser parser = {
            .split = split, .max_data_bytes = 64, .until = TEXT("[DONE]")};
        require(sse_transcript(parser, body, size, size, &whole) <= 2048);
        for (size_t piece_bytes = 1; piece_bytes <= 7; piece_bytes += 6) {
            sse_transcript(parser, body, size % 5, piece_bytes, &pieces);
            require(text_equals(buffer_text(&whole), buffer_text(&pieces)));
        }
    }
    struct relay_batch batch;
    if (relay_batch_decode(body, &batch)) {
        buffer_clear(&whole);
        relay_batch_encode(&batch, &whole);
        require(text_equals(buffer_text(&whole), body));
    }
    buffer_free(&whole);
    buffer_free(&pieces);
    return 0;
}
