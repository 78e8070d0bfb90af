/* Fuzzes the configuration parser, with the input as JSON and as a bundle. A worker must accept the
 * bundle of every config that the master accepts. No file is read. */
#include "base/config/config.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error;
    config_free(config_from_bundle(fuzz_text(data, size), &error));

    struct config *config = config_from_json(fuzz_text(data, size), &error);
    if (!config) {
        require(error.code == ERROR_BAD_CONFIG && error.message[0]);
        return 0;
    }
    struct config *copy = config_from_bundle(config->bundle, &error);
    require(copy && text_equals(copy->bundle, config->bundle));
    require(config_can_reload(config, copy, &error) || strstr(error.message, "redis."));
    config_free(copy);
    config_free(config);
    return 0;
}
