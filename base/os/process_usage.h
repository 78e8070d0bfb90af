/* What processes use, read from /proc. Each function returns 0 if it cannot find out. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* It includes the pages that the process shares with others. */
uint64_t process_resident_bytes(pid_t pid);

/* These two are about the calling process. Counting takes time for each descriptor. */
uint64_t process_open_descriptors(void);
uint64_t process_max_descriptors(void);
