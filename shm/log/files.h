/* The files of the history folder: their names, the header that they all start with, and blocking
 * I/O on them. Functions that return an int give 0 or an errno value, and are safe on any thread.
 */
#pragma once

#include "base/util/error.h"
#include "shm/log/record.h"

#define LOG_FORMAT_VERSION 1
#define LOG_FILE_HEADER_BYTES 16
#define LOG_FILE_MODE 0640

#define LOG_HEAD_FILE "head"
#define LOG_CHECKPOINT_FILE "checkpoint"
#define LOG_STATE_FILE "notes"

struct log_name {
    char text[32];
};

struct log_name log_segment_name(unsigned list_index, uint64_t first);
bool log_segment_parse_name(const char *name, unsigned *list_index, uint64_t *first);

struct text log_file_header(void);
/* False if the file is of a format version that this release does not know, or cannot be opened.
 * A file that is absent or damaged passes. `path` names the folder in the message. */
bool log_file_check_version(int folder, const char *path, const char *name, struct error *error);

/* A sealed file is the header, a body, and the CRC of both. */
void log_file_append_crc(struct buffer *content);
bool log_file_check_crc(struct text content, struct text *body);

int log_file_read(int folder, const char *name, struct buffer *out);
int log_file_write_at(int fd, struct text bytes, uint64_t offset);
/* The file has its old or its new content at every instant; with `sync`, across a power cut too. */
int log_file_replace(int folder, const char *name, struct text content, bool sync);
/* `names` is a run of struct log_name. Files that are gone are no error. */
int log_files_sync(int folder, struct text names);
int log_files_delete(int folder, struct text names);

/* Reads a file's intact records in order, through a window. Unlike a mapping, it survives a file
 * that shrinks or a disk that fails. */
struct log_scan {
    int fd;          /* -1: closed */
    uint64_t offset; /* of the record that was found; add its length to pass it */
    uint64_t damaged_bytes;
    struct buffer window;
    uint64_t window_offset;
};

int log_scan_open(struct log_scan *scan, int folder, const char *name);
void log_scan_close(struct log_scan *scan);
/* The next record that ends by `limit`, which borrows from the window; or ENODATA. */
int log_scan_find(struct log_scan *scan, uint64_t limit, struct record *out);
/* Frees a window that grew for a large record. True if it did. */
bool log_scan_shrink(struct log_scan *scan);
