/* Tokens. The input is tried as it is; then its first line and the rest are signed as a header and
 * claims, since no fuzzer would find a signature and so reach the code behind it. */
#include "base/crypto/jwt.h"
#include "tests/fuzz/example_config.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/tokens/check_claims.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct token_keys keys;
    struct error error;
    require(keys.count > 0 || token_keys_add_configured(&keys, example_config(), &error));
    const struct jwt_policy policy = {.keys = &keys, .issuer = "issuer", .audience = "audience"};
    struct text rest = fuzz_text(data, size);
    require(!jwt_verify(&policy, rest, &error));

    struct text header = TEXT_ABSENT;
    struct buffer token = {0};
    text_split(&rest, '\n', &header);
    example_sign(header, rest, &token);
    struct claims *claims = jwt_verify(&policy, buffer_text(&token), &error);
    if (claims)
        check_claims(claims, buffer_text(&token));
    else
        require(error.code == ERROR_UNAUTHORIZED);
    free(claims);
    buffer_free(&token);
    return 0;
}
