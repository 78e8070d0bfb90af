/* Fuzzes the JSON Web Key Set loader. Any keys that load must reject a signature of all zeros. */
#include "base/crypto/jwks.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"HS256", "RS256", "ES256"};
    static const char zeros[64];
    const struct config_file file = {"keys.json", fuzz_text(data, size)};
    struct token_keys keys = {0};
    struct error error;
    require(jwks_load(&keys, &file, JWKS_SILENT, &error) ? keys.count > 0
                                                         : error.code == ERROR_BAD_CONFIG);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        require(token_keys_verify(&keys, token_algorithm_find(names[i]), NULL, TEXT("message"),
                                  (struct text){zeros, sizeof zeros}) != SIGNATURE_GOOD);
    token_keys_free(&keys);
    return 0;
}
