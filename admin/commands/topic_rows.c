/* The rows are a sorted array, so each selector matches a contiguous range of them. While
 * subscribers are being counted, each row holds the difference between its count and that of the
 * previous row. A wildcard then costs two binary searches, however many rows it matches.
 * topic_rows_end_count turns the differences into counts. */
#include "admin/commands/topic_rows.h"

#include "base/model/topic.h"

#include <stdlib.h>

struct row_range {
    size_t first, end;
};

void topic_rows_init(struct topic_rows *rows, size_t capacity)
{
    *rows = (struct topic_rows){.rows = calloc(capacity, sizeof(struct listing_row *))};
    rows->capacity = rows->rows ? capacity : 0;
    rows->failed = !rows->rows;
}

void topic_rows_free(struct topic_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        free(rows->rows[i]);
    free(rows->rows);
}

/* Returns the index of the first row that sorts at or after `name`. With `past_prefix`, it also
 * skips all rows that start with `name`. */
static size_t search(const struct topic_rows *rows, struct text name, bool past_prefix)
{
    size_t low = 0, high = rows->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct text topic = rows->rows[middle]->topic;
        if (text_compare(topic, name) < 0 || (past_prefix && text_starts_with(topic, name)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct topic_rows *rows, size_t index, struct text topic)
{
    return index < rows->count && text_equals(rows->rows[index]->topic, topic);
}

struct listing_row *topic_rows_add(struct topic_rows *rows, struct text topic)
{
    size_t index = search(rows, topic, false);
    if (is_at(rows, index, topic))
        return rows->rows[index];
    if (index == rows->capacity)
        return NULL;
    struct listing_row *row = calloc(1, sizeof *row + topic.length);
    if (!row) {
        rows->failed = true;
        return NULL;
    }
    row->topic = text_copy(row->storage, topic);
    if (rows->count == rows->capacity)
        free(rows->rows[--rows->count]);
    memmove(&rows->rows[index + 1], &rows->rows[index],
            (rows->count++ - index) * sizeof(struct listing_row *));
    rows->rows[index] = row;
    return row;
}

static struct row_range range_of(const struct topic_rows *rows, struct text selector)
{
    if (selector_is_wildcard(selector)) {
        selector.length--;
        return (struct row_range){search(rows, selector, false), search(rows, selector, true)};
    }
    size_t index = search(rows, selector, false);
    return (struct row_range){index, index + is_at(rows, index, selector)};
}

static int compare_ranges(const void *first, const void *second)
{
    const struct row_range *a = first, *b = second;
    return (a->first > b->first) - (a->first < b->first);
}

void topic_rows_count(struct topic_rows *rows, struct text selectors)
{
    struct row_range ranges[SELECTORS_MAX];
    size_t count = 0;
    for (struct text selector; count < SELECTORS_MAX && text_split(&selectors, '\n', &selector);)
        ranges[count++] = range_of(rows, selector);
    qsort(ranges, count, sizeof ranges[0], compare_ranges);

    /* Skip the overlap between ranges, so that the stream counts only once for each row. */
    for (size_t i = 0, counted_end = 0; i < count; i++) {
        size_t first = max_u64(ranges[i].first, counted_end);
        if (first >= ranges[i].end)
            continue;
        counted_end = ranges[i].end;
        rows->rows[first]->subscribers++;
        if (counted_end < rows->count)
            rows->rows[counted_end]->subscribers--;
    }
}

void topic_rows_end_count(struct topic_rows *rows)
{
    for (size_t i = 1; i < rows->count; i++)
        rows->rows[i]->subscribers += rows->rows[i - 1]->subscribers;
}
