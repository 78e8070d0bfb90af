/* Sparse memory shared between processes: a page costs nothing until it is touched. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Creates a zero-filled, close-on-exec memfd. Its size is sealed, so that no process can shrink it
 * and crash another that has it mapped. Returns -1, with errno set, on failure. */
int region_create(const char *name, size_t size);
/* Like region_create, but ftruncate can make the region larger. */
int region_create_growable(const char *name, size_t size);
/* Returns 0 if `fd` is not open. */
size_t region_size(int fd);
/* Like region_create, but also returns the only writable mapping that the region can ever have:
 * other processes can only read through *fd. Returns NULL, with errno set, on failure. */
void *region_create_single_writer(const char *name, size_t size, int *fd);

/* Maps a region, or private memory if `fd` is -1. The mapping is left out of core dumps, which
 * would otherwise touch every page. Returns NULL, with errno set, on failure. */
void *region_map(int fd, size_t size, bool writable);
/* Makes a read-only mapping show another region of the same size. Sets errno on failure. */
bool region_replace(void *memory, size_t size, int fd);
/* Does nothing for NULL. */
void region_unmap(void *memory, size_t size);
