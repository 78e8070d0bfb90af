/* Formats and parses the names of segment files. */
#include "shm/log/segment_file.h"

#include <inttypes.h>
#include <stdio.h>

struct log_name segment_file_name(struct segment_file file, const char *suffix)
{
    struct log_name name = {{0}};
    if (file.generation == 0)
        (void)snprintf(name.text, sizeof name.text, "%02" PRIu32 "-%020" PRIu64 "%s",
                       file.list_index, file.first, suffix);
    else
        (void)snprintf(name.text, sizeof name.text,
                       "%02" PRIu32 "-%020" PRIu64 "-%020" PRIu64 "-%" PRIu32 "%s", file.list_index,
                       file.first, file.last, file.generation, suffix);
    return name;
}

bool segment_file_parse(const char *name, const char *suffix, struct segment_file *out)
{
    struct text rest = {name, strcspn(name, ".")};
    uint64_t parts[4] = {0};
    struct text part;
    for (size_t i = 0; i < COUNT_OF(parts) && text_split(&rest, '-', &part); i++)
        if (!text_to_u64(part, &parts[i]))
            return false;
    *out = (struct segment_file){
        .list_index = (uint32_t)parts[0],
        .first = parts[1],
        .last = parts[2],
        .generation = (uint32_t)parts[3],
    };
    return out->first > 0 && (out->generation == 0 || out->last >= out->first) &&
           strcmp(name, segment_file_name(*out, suffix).text) == 0;
}
