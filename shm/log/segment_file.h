/* The names of segment files.
 *
 *   00-00000000000000000042.log                            the writer appended it
 *   00-00000000000000000042-00000000000000000977-3.log     compaction wrote it
 *
 * The parts are the segment list, the first position that the file covers and, for a compacted
 * file, the last position and a generation. A name is never used for other content, so a reader
 * that has opened a file needs no further check. */
#pragma once

#include "shm/log/files.h"

#define LOG_SEGMENT_SUFFIX ".log"
#define LOG_OFFSETS_SUFFIX ".offsets"

struct segment_file {
    uint32_t list_index;
    uint32_t generation; /* 0 if appended; otherwise higher than that of each file it replaced */
    uint64_t first;
    uint64_t last; /* 0 if appended */
};

struct log_name segment_file_name(struct segment_file file, const char *suffix);
/* False unless `name` is exactly what segment_file_name gives for some file. */
bool segment_file_parse(const char *name, const char *suffix, struct segment_file *out);

static inline bool segment_file_equals(struct segment_file a, struct segment_file b)
{
    return a.first == b.first && a.list_index == b.list_index && a.generation == b.generation;
}
