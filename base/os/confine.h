/* Permanently limits the system calls that a process may make and the files that it may read.
 *
 * Every confined process may run an event loop, use the descriptors that it has, and allocate
 * memory. None may open a file for writing, run a program, map code or signal another process. */
#pragma once

#include "base/util/error.h"

/* A call that is allowed when (argument & mask) == value. If a call has several rows, it is enough
 * for one of them to match. */
struct guarded_call {
    const char *name;
    unsigned argument;
    uint32_t mask, value;
};

/* What one kind of process may also do. Each list ends with NULL, or a row whose name is NULL. */
struct confinement {
    const char *const *calls; /* allowed with any arguments */
    const struct guarded_call *guarded_calls;
    const char *const *paths; /* files and folders to read; those that are missing are skipped */
    int folder_fd;            /* a folder to read, even if it is another user's; or -1 */
};

/* Call this after every library is initialised, and before any thread is started. */
bool confine_process(const struct confinement *allowed, struct error *error);
