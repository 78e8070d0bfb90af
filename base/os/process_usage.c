/* Reads /proc/PID/statm and /proc/self/fd. */
#include "base/os/process_usage.h"

#include "base/util/text.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

uint64_t process_resident_bytes(pid_t pid)
{
    char path[32], line[128];
    (void)snprintf(path, sizeof path, "/proc/%ld/statm", (long)pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t length = read(fd, line, sizeof line);
    close(fd);
    struct text rest = {line, length > 0 ? (size_t)length : 0}, size, resident;
    uint64_t pages;
    if (!text_split(&rest, ' ', &size) || !text_split(&rest, ' ', &resident) ||
        !text_to_u64(resident, &pages))
        return 0;
    return pages * (uint64_t)sysconf(_SC_PAGESIZE);
}

uint64_t process_open_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return 0;
    uint64_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    /* One of them was the folder's own. */
    return count - (count > 0);
}

uint64_t process_max_descriptors(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : 0;
}
