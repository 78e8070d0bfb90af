/* Reads a file's intact records in order, with pread into a buffer (the window). Damaged bytes and
 * unreadable pages are skipped. Functions that return an int return 0 or an errno value. */
#pragma once

#include "shm/log/files.h"

struct log_scan {
    int fd;          /* -1: closed */
    uint32_t secret; /* for record_find; set it after opening */
    uint64_t offset; /* of the record last found; add its length to move on */
    uint64_t damaged_bytes;
    int read_error; /* why some page could not be read, or 0 */
    struct buffer window;
    uint64_t window_offset;
};

int log_scan_open(struct log_scan *scan, int folder, const char *name);
void log_scan_close(struct log_scan *scan);
/* Finds the next record that ends at or before the offset `limit`, or returns ENODATA or ENOMEM.
 * The record's texts point into the window. */
int log_scan_find(struct log_scan *scan, uint64_t limit, struct record *out);
/* Frees the window if it has grown for a large record, and returns whether it did. */
bool log_scan_shrink(struct log_scan *scan);
