/* The files of the history folder: their names, the header that they all start with, and blocking
 * I/O on them. Functions that return an int return 0 or an errno value. All are safe on any
 * thread. */
#pragma once

#include "base/util/error.h"
#include "shm/log/record.h"

#define LOG_FORMAT_VERSION 2
#define LOG_FILE_HEADER_BYTES 16
#define LOG_FILE_MODE 0640

#define LOG_HEAD_FILE "head"
#define LOG_CHECKPOINT_FILE "checkpoint"
#define LOG_STATE_FILE "notes"
/* An empty file, which marks a cluster node that has missed events of a class with `keep`. */
#define LOG_LACKS_KEPT_FILE "lacks-kept-events"

struct log_name {
    char text[80];
};

/* The header for a file whose records have no secret. */
struct text log_file_header(void);
void log_file_append_header(struct buffer *out, uint32_t secret);

struct log_header {
    uint32_t version; /* 0 if the file is absent or its header is damaged */
    uint32_t secret;  /* 0 in format 1 */
};

struct log_header log_file_parse_header(struct text content);
/* Returns false if the file has a format version that this release does not know, or cannot be
 * opened. A file that is absent or damaged passes. `path` is the folder's path, for the message. */
bool log_file_check_version(int folder, const char *path, const char *name, struct log_header *out,
                            struct error *error);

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
/* Calls `visit` for each name in the folder. A result other than 0 ends the listing, and is
 * returned. */
int log_files_list(int folder, int (*visit)(void *context, const char *name), void *context);

struct log_read {
    size_t length; /* less than was asked for if the file ends early */
    int errnum;    /* why some page could not be read, or 0 */
};

/* Reads a range of a file, with zeros in place of each page that cannot be read. */
struct log_read log_file_read_at(int fd, char *to, size_t length, uint64_t offset);

/* True if descriptors or memory ran out, which says nothing about the file. */
bool log_error_is_shortage(int errnum);

static inline void log_names_append(struct buffer *names, struct log_name name)
{
    buffer_append(names, &name, sizeof name);
}
