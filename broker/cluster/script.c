/* The script's text is sent with every batch, so its comment lines are emptied first. The line
 * breaks stay, so that line numbers in Redis's error messages match sequencer.lua. */
#include "broker/cluster/script.h"

#include "base/util/embed.h"

#include <openssl/evp.h>

EMBED(sequencer_lua, "broker/cluster/sequencer.lua");
extern const char sequencer_lua[] __attribute__((visibility("hidden")));

bool cluster_script_init(struct cluster_script *out)
{
    *out = (struct cluster_script){0};
    struct text line;
    for (struct text rest = text_from(sequencer_lua); text_split(&rest, '\n', &line);) {
        if (!text_starts_with(text_trim(line), TEXT("--")))
            buffer_append_text(&out->text, line);
        buffer_append_text(&out->text, TEXT("\n"));
    }
    unsigned char digest[EVP_MAX_MD_SIZE];
    if (out->text.failed ||
        !EVP_Digest(out->text.bytes, out->text.length, digest, NULL, EVP_sha1(), NULL))
        return false;
    for (size_t i = 0; i < sizeof out->sha1; i++)
        out->sha1[i] = hex_digit(i % 2 ? digest[i / 2] : digest[i / 2] >> 4);
    return true;
}
