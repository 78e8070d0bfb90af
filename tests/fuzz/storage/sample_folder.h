/* A valid history folder, kept in memory, which a target writes out again for each input. */
#pragma once

#include "shm/log/files.h"
#include "tests/fuzz/fuzz.h"

#include <dirent.h>
#include <fcntl.h>
#include <unistd.h>

#define MAX_FILES 24

struct sample_file {
    char name[256];
    struct buffer content;
};

static char path[] = "/dev/shm/sse-broker-fuzz-XXXXXX";
/* The first has no name. It is for content that is in no file of its own. */
static struct sample_file sample[MAX_FILES];
static size_t file_count = 1;

/* Removes the folder's files. With `keep`, they become the sample. */
static void empty_folder(bool keep)
{
    DIR *folder = opendir(path);
    require(folder);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (keep && entry->d_type == DT_REG) {
            require(file_count < MAX_FILES);
            memcpy(sample[file_count].name, entry->d_name, strlen(entry->d_name));
            require(log_file_read(dirfd(folder), entry->d_name, &sample[file_count++].content) ==
                    0);
        }
        unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
}

static void remove_folder(void)
{
    empty_folder(false);
    rmdir(path);
}
