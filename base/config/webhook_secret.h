/* The form of presence.webhook_secret, which is that of Standard Webhooks. */
#pragma once

#include "base/util/buffer.h"

#define WEBHOOK_KEY_MIN_BYTES 24

/* Appends the key. A secret that starts with "whsec_" has the key after that, in base64. Any other
 * is itself the key. Returns false if the base64 is invalid, or if memory runs out. */
bool webhook_secret_decode(struct buffer *key, struct text secret);
