/* Creates a folder and its missing parents, as `mkdir -p` does. */
#pragma once

#include "base/util/text.h"

#include <sys/types.h>

struct file_owner {
    uid_t uid;
    gid_t gid;
};

/* The folder gets `mode`, and new parents get 0755. Unless `owner` is NULL, the folders that this
 * call creates are given to that owner. Existing folders are not changed. Returns false, with errno
 * set, on failure. */
bool folder_create(struct text path, mode_t mode, const struct file_owner *owner);
