/* A new pass is written only after the old one has expired, and its expiry is written last. */
#include "shm/operator_pass.h"

#include "base/util/clock.h"
#include "base/util/random.h"
#include "shm/worker_load_layout.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>

static void format_pass(const struct worker_load_layout *layout, char out[OPERATOR_PASS_BYTES])
{
    (void)snprintf(out, OPERATOR_PASS_BYTES, "pass-%016" PRIx64 "%016" PRIx64,
                   (uint64_t)layout->pass[0], (uint64_t)layout->pass[1]);
}

bool operator_pass_issue(struct worker_load *load, char out[OPERATOR_PASS_BYTES])
{
    struct worker_load_layout *layout = load->layout;
    uint64_t now_ms = clock_monotonic_ms(), words[2];
    if (now_ms >= layout->pass_expires_ms) {
        if (!random_fill(words, sizeof words))
            return false;
        layout->pass[0] = words[0];
        layout->pass[1] = words[1];
    }
    layout->pass_expires_ms = now_ms + OPERATOR_PASS_MS;
    format_pass(layout, out);
    return true;
}

bool operator_pass_is_valid(const struct worker_load *load, struct text token)
{
    if (token.length != OPERATOR_PASS_BYTES - 1 ||
        clock_monotonic_ms() >= load->layout->pass_expires_ms)
        return false;
    char pass[OPERATOR_PASS_BYTES];
    format_pass(load->layout, pass);
    return CRYPTO_memcmp(pass, token.bytes, token.length) == 0;
}
