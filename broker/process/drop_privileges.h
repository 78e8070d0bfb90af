/* Finds the user that the configuration's `user` key names, and switches from root to that user. */
#pragma once

#include "base/os/folder.h"
#include "base/util/error.h"

struct service_user {
    struct file_owner ids;
    bool must_switch; /* the process is root, and this user is not */
};

/* If `name` is NULL or the process is not root, the result is the process's own user. An unknown
 * name fails with bad_config. Blocks. */
bool service_user_find(const char *name, struct service_user *out, struct error *error);

/* Gives up root permanently, if user->must_switch is set. Call this before any thread starts. */
bool drop_privileges(const struct service_user *user, const char *name, struct error *error);
