/* The files of the history folder: their names, the header that they all start with, and blocking
 * I/O on them. Functions that return an int return 0 or an errno value, and are safe on any
 * thread. */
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
/* Returns false if the file has a format version that this release does not know, or cannot be
 * opened. A file that is absent or damaged passes. `path` is the folder's path, for the message. */
bool log_file_check_version(int folder, const char *path, const char *name, struct error *error);

/* For files that consist of the header, a body, and a CRC of both. If the CRC is right, the check
 * returns true and sets *body. */
void log_file_append_crc(struct buffer *content);
bool log_file_check_crc(struct text content, struct text *body);

int log_file_read(int folder, const char *name, struct buffer *out);
int log_file_write_at(int fd, struct text bytes, uint64_t offset);
/* Replaces a file atomically, through a rename. With `sync`, it also has either its old or its new
 * content after a power cut. */
int log_file_replace(int folder, const char *name, struct text content, bool sync);
/* `names` is an array of struct log_name. A file that does not exist is not an error. */
int log_files_sync(int folder, struct text names);
int log_files_delete(int folder, struct text names);

/* Reads a file's intact records in order, with pread into a buffer (the window). Unlike a mapping,
 * this cannot raise SIGBUS when the file shrinks or the disk fails. */
struct log_scan {
    int fd;          /* -1: closed */
    uint64_t offset; /* of the record last found; add its length to move on */
    uint64_t damaged_bytes;
    struct buffer window;
    uint64_t window_offset;
};

int log_scan_open(struct log_scan *scan, int folder, const char *name);
void log_scan_close(struct log_scan *scan);
/* Finds the next record that ends at or before the offset `limit`, or returns ENODATA. The record's
 * texts point into the window. */
int log_scan_find(struct log_scan *scan, uint64_t limit, struct record *out);
/* Frees the window if it has grown for a large record, and returns whether it did. */
bool log_scan_shrink(struct log_scan *scan);
