/* Sparse memory shared between processes: a page costs nothing until it is touched. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A close-on-exec memfd of zeros whose size is sealed, so that no process can make another's
 * mapping fault. -1, with errno set, on failure. */
int region_create(const char *name, size_t size);
/* Like region_create, but also returns the only writable mapping that the region can ever have:
 * other processes can only read through *fd. Returns NULL, with errno set, on failure. */
void *region_create_single_writer(const char *name, size_t size, int *fd);

/* NULL, with errno set, on failure. With an `fd` of -1 the memory is private. It is left out of
 * core dumps, which would otherwise touch every page. */
void *region_map(int fd, size_t size, bool writable);
/* Harmless for NULL. */
void region_unmap(void *memory, size_t size);
