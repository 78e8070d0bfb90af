/* Ordinary base64 is turned into base64url, for which there is a strict decoder. */
#include "base/config/webhook_secret.h"

#include "base/util/base64url.h"

#define PREFIX "whsec_"

bool webhook_secret_decode(struct buffer *key, struct text secret)
{
    if (!text_starts_with(secret, TEXT(PREFIX))) {
        buffer_append_text(key, secret);
        return !key->failed;
    }
    struct buffer encoded = {0};
    buffer_append_text(&encoded, text_skip(secret, strlen(PREFIX)));
    while (encoded.length > 0 && encoded.bytes[encoded.length - 1] == '=')
        encoded.length--;
    for (size_t i = 0; i < encoded.length; i++) {
        if (encoded.bytes[i] == '+')
            encoded.bytes[i] = '-';
        else if (encoded.bytes[i] == '/')
            encoded.bytes[i] = '_';
    }
    bool is_valid = !encoded.failed && base64url_decode(key, buffer_text(&encoded));
    buffer_free(&encoded);
    return is_valid;
}
