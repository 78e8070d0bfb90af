/* Builds cluster.lua in. */
#include "broker/cluster/script.h"

#include "base/util/embed.h"

#include <openssl/evp.h>

EMBED(cluster_lua, "broker/cluster/sequencer.lua");
extern const char cluster_lua[] __attribute__((visibility("hidden")));

struct text cluster_script(void)
{
    return text_from(cluster_lua);
}

bool cluster_script_name(char out[CLUSTER_SCRIPT_NAME_BYTES])
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    struct text script = cluster_script();
    if (!EVP_Digest(script.bytes, script.length, digest, NULL, EVP_sha1(), NULL))
        return false;
    for (size_t i = 0; i < CLUSTER_SCRIPT_NAME_BYTES; i++)
        out[i] = hex_digit(i % 2 ? digest[i / 2] : digest[i / 2] >> 4);
    return true;
}
