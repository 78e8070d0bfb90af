/* The user that the broker runs as, and the folders that it makes on that user's behalf. */
#pragma once

#include "base/util/error.h"
#include "base/util/text.h"

#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
    bool switches; /* the process is root, and is to become this user */
};

/* With a NULL `name`, or when not root, the account is the process's own. An unknown name is a
 * bad_config problem. Blocks. */
bool account_find(const char *name, struct account *out, struct error *error);

/* Makes what is missing of the folder `path`: it gets `mode`, and what is new above it 0755. Only
 * what this call makes is given to the account. False, with errno set, on failure. */
bool account_make_folder(const struct account *account, struct text path, mode_t mode);

/* Gives up root for good, if the account switches. Call it before any thread starts. */
bool account_enter(const struct account *account, const char *name, struct error *error);
