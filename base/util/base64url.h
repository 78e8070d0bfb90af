/* Base64 in the URL-safe alphabet and without padding, as tokens use it (RFC 7515). */
#pragma once

#include "base/util/buffer.h"

void base64url_append(struct buffer *out, struct text bytes);

/* Appends the decoded bytes. Decoding is strict, so that each value has only one encoding. Returns
 * false for padding, characters outside the alphabet, non-zero trailing bits, or lack of memory.
 * `out` then keeps its old length. */
bool base64url_decode(struct buffer *out, struct text encoded);
/* The same, but it also takes padding and the standard alphabet. Use it for keys, not tokens. */
bool base64url_decode_lenient(struct buffer *out, struct text encoded);
