/* Looks up rows as they are stored. The master builds on these; other code uses topic_reader.h,
 * which also applies deletions and forget_after. */
#pragma once

#include "shm/topics/index_reader.h"

/* All zeros if the key has no row. */
enum index_result row_lookup(struct index_reader *index, const struct index_key *key,
                             struct topic_row *out);

/* The deletions of the wildcards that cover a selector, after some position. Both are 0 if there is
 * none. Only the last deletion of each wildcard is known. */
struct covering_deletions {
    uint64_t first, last;
};

enum index_result row_lookup_deletions(struct index_reader *index, struct text selector,
                                       uint64_t after, struct covering_deletions *out);

/* Rows that have been empty since before the returned time are forgotten. */
uint64_t row_forget_before_ms(const struct index_summary *summary);

static inline bool row_is_forgotten(const struct topic_row *row, uint64_t forget_before_ms)
{
    return row->empty_ms > 0 && row->empty_ms < forget_before_ms;
}
