/* How many cores this process can keep busy. */
#pragma once

#include <stdint.h>

/* Returns the number of cores in the affinity mask, or the control group's CPU quota if that is
 * less. The result is at least 1. */
uint64_t cpu_count_usable(void);

/* Returns the lowest CPU quota of `group` and its ancestors, rounded up to whole cores, or
 * UINT64_MAX if none has a quota. `root` is the mount point of the control group file system,
 * version 1 or 2. */
uint64_t cpu_count_quota(const char *root, const char *group);
