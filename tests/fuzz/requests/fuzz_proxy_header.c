/* Fuzzes the parser of PROXY headers, whose result must not depend on how the bytes are split. */
#include "tests/fuzz/fuzz.h"
#include "worker/net/proxy_header.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text bytes = fuzz_text(data, size);
    struct proxy_header whole = {0}, pieces = {0};
    size_t taken = proxy_header_feed(&whole, bytes), taken_in_pieces = 0;
    require(!(whole.is_complete && whole.problem));
    require(taken == size || (taken < size && (whole.is_complete || whole.problem)));
    for (size_t at = 0, step = 1 + size % 7; at < size; at += step)
        taken_in_pieces +=
            proxy_header_feed(&pieces, (struct text){bytes.bytes + at, min_u64(step, size - at)});
    require(taken_in_pieces == taken && pieces.is_complete == whole.is_complete &&
            pieces.problem == whole.problem && pieces.client.is_known == whole.client.is_known &&
            pieces.client.port == whole.client.port &&
            memcmp(&pieces.client.ip, &whole.client.ip, sizeof whole.client.ip) == 0);
    require(!whole.client.is_known || whole.is_complete);
    return 0;
}
