/* Decodes rows from the index, and finds the wildcard deletions that apply to a selector. */
#include "shm/topics/row_lookup.h"

#include "base/util/clock.h"

enum index_result row_lookup(struct index_reader *index, const struct index_key *key,
                             struct topic_row *out)
{
    struct index_value value;
    enum index_result result = index_reader_get(index, key, &value);
    if (result == INDEX_OK && value.length > 0)
        return topic_row_decode(index_value_text(&value), out) ? INDEX_OK : INDEX_DAMAGED;
    *out = (struct topic_row){0};
    return result;
}

enum index_result row_lookup_deletions(struct index_reader *index, struct text selector,
                                       uint64_t after, struct covering_deletions *out)
{
    const struct index_summary *summary = index_reader_summary(index);
    *out = (struct covering_deletions){0};
    if (summary->deleted <= after)
        return INDEX_OK;
    uint64_t deepest = summary->deepest_deletion;
    struct text stem = TEXT_ABSENT;
    for (uint64_t depth = 0; depth <= deepest && key_next_stem(selector, &stem); depth++) {
        struct key_bytes bytes;
        struct index_key key = index_reader_key(index, key_of_stem(stem, &bytes));
        struct topic_row row;
        enum index_result result = row_lookup(index, &key, &row);
        if (result != INDEX_OK)
            return result;
        if (row.deleted > after) {
            out->first = out->first ? min_u64(out->first, row.deleted) : row.deleted;
            out->last = max_u64(out->last, row.deleted);
        }
    }
    return INDEX_OK;
}

uint64_t row_forget_before_ms(const struct index_summary *summary)
{
    uint64_t after_ms = summary->forget_after_ms;
    return max_u64(summary->forget_before_ms,
                   after_ms ? clock_since(clock_wall_ms(), after_ms) : 0);
}
