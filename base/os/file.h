/* Reads small files whole, and removes what text editors add to them. file_read blocks on the
 * disk. */
#pragma once

#include "base/util/buffer.h"

#include <sys/types.h>

/* Replaces the content of `out` with the file's. Returns NULL, or the reason for failure, such as
 * "Permission denied". The path may be a pipe; a pipe without a writer reads as empty. */
const char *file_read(const char *path, size_t max_bytes, struct buffer *out);

/* As pread, but reads only from the page cache, and fails with EAGAIN instead of waiting for the
 * disk. */
ssize_t file_pread_cached(int fd, void *to, size_t length, uint64_t offset);

/* Returns the content without a leading UTF-8 byte-order mark. */
struct text file_without_bom(struct text content);

/* Returns the content without a byte-order mark and without one final LF or CRLF. */
struct text file_secret(struct text content);

/* True for ASCII text saved as UTF-16 or UTF-32, with or without a byte-order mark. */
bool file_is_utf16(struct text content);
