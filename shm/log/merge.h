/* Each segment list holds its records in order, but the lists interleave. Recovery and the workers'
 * readers both read the whole log in order by looking ahead one record in each list, and always
 * taking the earliest. */
#pragma once

#include "shm/log/record.h"

/* Returns the next unread record of a list, or NULL if it has none. */
typedef const struct record *log_merge_peek(const void *context, int list_index);

/* Returns the index of the list whose next record has the lowest position, or -1 if no list has a
 * record. `lists_used` has a bit for each list to consider. */
static inline int log_merge_earliest(uint32_t lists_used, log_merge_peek *peek, const void *context)
{
    int earliest = -1;
    uint64_t lowest = 0;
    for (; lists_used; lists_used &= lists_used - 1) {
        int list_index = __builtin_ctz(lists_used);
        const struct record *next = peek(context, list_index);
        if (next && (earliest < 0 || next->position < lowest)) {
            earliest = list_index;
            lowest = next->position;
        }
    }
    return earliest;
}
