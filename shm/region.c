#include "shm/region.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

int region_create(const char *name, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;
    if (ftruncate(fd, (off_t)size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
        int saved_errno = errno;
        close(fd);
        errno = saved_errno;
        return -1;
    }
    return fd;
}

void *region_map(int fd, size_t size, bool writable)
{
    int sharing = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    void *memory =
        mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), sharing | MAP_NORESERVE, fd, 0);
    if (memory == MAP_FAILED)
        return NULL;
    /* Advice only. A huge page would spend 2 MiB on the first byte. */
    (void)madvise(memory, size, MADV_DONTDUMP);
    (void)madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

void region_unmap(void *memory, size_t size)
{
    if (memory)
        munmap(memory, size);
}
