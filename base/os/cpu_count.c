/* Counts usable cores from the affinity mask and the control group's CPU quota. */
#include "base/os/cpu_count.h"

#include "base/os/file.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_FILE_BYTES 65536

/* Reads word number `position` of a file as a number. Returns 0 if it is missing, "max" or -1. */
static uint64_t read_number(const char *folder, const char *name, size_t position)
{
    char path[PATH_MAX];
    struct buffer content = {0};
    uint64_t number = 0;
    if (snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path &&
        !file_read(path, MAX_FILE_BYTES, &content)) {
        struct text rest = file_secret(buffer_text(&content)), word;
        for (size_t i = 0; text_split(&rest, ' ', &word); i++)
            if (i == position && !text_to_u64(word, &number))
                number = 0;
    }
    buffer_free(&content);
    return number;
}

static uint64_t folder_quota(const char *folder)
{
    uint64_t quota = read_number(folder, "cpu.max", 0);
    uint64_t period = read_number(folder, "cpu.max", 1);
    if (period == 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    return quota && period ? (quota - 1) / period + 1 : UINT64_MAX;
}

uint64_t cpu_count_quota(const char *root, const char *group)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s", root, group) >= (int)sizeof folder)
        return UINT64_MAX;
    uint64_t cores = folder_quota(folder);
    for (char *slash; (slash = strrchr(folder + strlen(root), '/'));) {
        *slash = '\0';
        cores = min_u64(cores, folder_quota(folder));
    }
    return cores;
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:GROUP; version 2 lists no controllers. */
static uint64_t line_quota(struct text line)
{
    struct text id, controllers, controller;
    if (!text_split(&line, ':', &id) || !text_split(&line, ':', &controllers))
        return UINT64_MAX;
    char group[PATH_MAX];
    (void)snprintf(group, sizeof group, "%.*s", TEXT_FORMAT(line));
    if (controllers.length == 0)
        return cpu_count_quota("/sys/fs/cgroup", group);
    while (text_split(&controllers, ',', &controller))
        if (text_equals(controller, TEXT("cpu")))
            return cpu_count_quota("/sys/fs/cgroup/cpu", group);
    return UINT64_MAX;
}

uint64_t cpu_count_usable(void)
{
    cpu_set_t set;
    long count = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set)
                                                             : sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t cores = count > 0 ? (uint64_t)count : 1;

    struct buffer groups = {0};
    if (!file_read("/proc/self/cgroup", MAX_FILE_BYTES, &groups)) {
        struct text rest = buffer_text(&groups), line;
        while (text_split(&rest, '\n', &line))
            cores = min_u64(cores, line_quota(line));
    }
    buffer_free(&groups);
    return cores;
}
