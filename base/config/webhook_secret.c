/* Gets the signing key from a webhook secret. */
#include "base/config/webhook_secret.h"

#include "base/util/base64url.h"

#define PREFIX "whsec_"

bool webhook_secret_decode(struct buffer *key, struct text secret)
{
    if (text_starts_with(secret, TEXT(PREFIX)))
        return base64url_decode_lenient(key, text_skip(secret, strlen(PREFIX)));
    buffer_append_text(key, secret);
    return !key->failed;
}
