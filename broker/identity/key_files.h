/* Keeps each issuer's last good key set in the history folder, so that a broker can start and
 * verify tokens while the provider is down. A file is named "keys-HASH". Its first line is the
 * source, which is the issuer and its jwks_url, and the rest is the set as it was fetched. */
#pragma once

#include "base/util/buffer.h"

struct event_base;

/* Set `base` and `folder`, and zero the rest. */
struct key_files {
    struct event_base *base;
    int folder;
    struct job_thread *thread; /* started by the first save */
    size_t pending;
};

/* Appends the set that was saved for this source, or nothing. Blocks on the disk. */
void key_files_load(const struct key_files *files, const char *source, struct buffer *jwks);

/* Writes the file on a thread, or removes it if `jwks` is empty. A failure is logged. */
void key_files_save(struct key_files *files, const char *source, struct text jwks);

/* Waits for the saves. */
void key_files_close(struct key_files *files);
