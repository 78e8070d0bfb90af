/* Creates, seals and maps memfds. */
#include "shm/region.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

/* Cleans up after a failure without changing errno. Returns -1. */
static int close_after_failure(int fd)
{
    int errnum = errno;
    close(fd);
    errno = errnum;
    return -1;
}

static int create_unsealed(const char *name, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 || ftruncate(fd, (off_t)size) == 0 ? fd : close_after_failure(fd);
}

int region_create(const char *name, size_t size)
{
    int fd = create_unsealed(name, size);
    return fd < 0 || fcntl(fd, F_ADD_SEALS, SIZE_SEALS) == 0 ? fd : close_after_failure(fd);
}

int region_create_growable(const char *name, size_t size)
{
    int fd = create_unsealed(name, size);
    return fd < 0 || fcntl(fd, F_ADD_SEALS, SIZE_SEALS & ~F_SEAL_GROW) == 0
               ? fd
               : close_after_failure(fd);
}

size_t region_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
}

void *region_create_single_writer(const char *name, size_t size, int *fd)
{
    *fd = create_unsealed(name, size);
    if (*fd < 0)
        return NULL;
    /* F_SEAL_FUTURE_WRITE leaves existing mappings writable, so map before sealing. */
    void *memory = region_map(*fd, size, true);
    if (memory && fcntl(*fd, F_ADD_SEALS, SIZE_SEALS | F_SEAL_FUTURE_WRITE) == 0)
        return memory;
    region_unmap(memory, size);
    *fd = close_after_failure(*fd);
    return NULL;
}

void *region_map(int fd, size_t size, bool writable)
{
    int sharing = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory =
        mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), sharing | MAP_NORESERVE, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* These are hints, so a failure is ignored. A huge page would use 2 MiB for the first byte
     * touched. */
    (void)madvise(memory, size, MADV_DONTDUMP);
    (void)madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

bool region_replace(void *memory, size_t size, int fd)
{
    void *next = region_map(fd, size, false);
    if (next && mremap(next, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, memory) != MAP_FAILED)
        return true;
    region_unmap(next, size);
    return false;
}

void region_unmap(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}
