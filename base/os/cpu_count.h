/* How many cores this process can keep busy. */
#pragma once

#include <stdint.h>

/* The cores of its affinity mask, or its control group's CPU quota if that is less. At least 1. */
uint64_t cpu_count_usable(void);

/* The tightest quota, rounded up to whole cores, of `group` and the groups above it, in the control
 * group file system (version 1 or 2) mounted at `root`. UINT64_MAX if there is none. */
uint64_t cpu_count_quota(const char *root, const char *group);
