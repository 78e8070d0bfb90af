/* Base64 in the URL-safe alphabet and without padding, as tokens use it (RFC 7515). */
#pragma once

#include "base/util/buffer.h"

void base64url_append(struct buffer *out, struct text bytes);

/* Appends the decoded bytes. Strict, so that a value has one spelling: false for padding, another
 * alphabet or stray bits at the end, and without memory. `out` then keeps its old length. */
bool base64url_decode(struct buffer *out, struct text encoded);
