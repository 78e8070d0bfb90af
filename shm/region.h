/* Sparse memory shared between processes: a page costs nothing until it is touched. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A close-on-exec memfd of zeros whose size is sealed, so that no process can make another's
 * mapping fault. -1, with errno set, on failure. */
int region_create(const char *name, size_t size);

/* NULL, with errno set, on failure. With an `fd` of -1 the memory is private. It is left out of
 * core dumps, which would otherwise touch every page. */
void *region_map(int fd, size_t size, bool writable);
/* Harmless for NULL. */
void region_unmap(void *memory, size_t size);
