/* Comment lines are emptied, so that they are not sent to Redis. The line breaks stay, so that the
 * line numbers in Redis's error messages match the files. */
#include "broker/cluster/script.h"

#include "base/util/embed.h"

#include <openssl/evp.h>

EMBED(append_lua, "broker/cluster/scripts/append.lua");
EMBED(erase_lua, "broker/cluster/scripts/erase.lua");
EMBED(make_room_lua, "broker/cluster/scripts/make_room.lua");
extern __attribute__((visibility("hidden"))) const char append_lua[], erase_lua[], make_room_lua[];

bool cluster_script_init(enum script_name name, struct cluster_script *out)
{
    const char *const sources[SCRIPT_COUNT] = {[SCRIPT_APPEND] = append_lua,
                                               [SCRIPT_ERASE] = erase_lua,
                                               [SCRIPT_MAKE_ROOM] = make_room_lua};
    *out = (struct cluster_script){0};
    struct text line;
    for (struct text rest = text_from(sources[name]); text_split(&rest, '\n', &line);) {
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
