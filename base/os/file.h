/* Small files, read whole, as people's editors save them. These calls block on the disk. */
#pragma once

#include "base/util/buffer.h"

/* Replaces the content of `out`. Returns NULL, or why not, as in "Permission denied". A pipe works;
 * one that nobody writes to is empty. */
const char *file_read(const char *path, size_t max_bytes, struct buffer *out);

/* Drops a UTF-8 byte-order mark. */
struct text file_without_mark(struct text content);

/* Drops that, and one final LF or CRLF. */
struct text file_secret(struct text content);

/* True for ASCII text saved as UTF-16 or UTF-32, with or without a mark. */
bool file_is_utf16(struct text content);
