/* A selector picks a run of neighbouring rows. While counting, each row holds the difference from
 * the row before, so that a wildcard costs two searches however many rows it picks. */
#include "admin/commands/topic_rows.h"

#include "base/model/topic.h"

#include <stdlib.h>

struct run {
    size_t first, end;
};

void topic_rows_init(struct topic_rows *rows, size_t capacity)
{
    *rows = (struct topic_rows){.rows = calloc(capacity, sizeof(struct topic_row *))};
    rows->capacity = rows->rows ? capacity : 0;
    rows->failed = !rows->rows;
}

void topic_rows_free(struct topic_rows *rows)
{
    for (size_t i = 0; i < rows->count; i++)
        free(rows->rows[i]);
    free(rows->rows);
}

int topic_compare(struct text a, struct text b)
{
    size_t shared = min_u64(a.length, b.length);
    int sign = shared ? memcmp(a.bytes, b.bytes, shared) : 0;
    return sign ? sign : (a.length > b.length) - (a.length < b.length);
}

/* The first row that sorts at or after `name`; or, with `past_prefix`, after all that start so. */
static size_t search(const struct topic_rows *rows, struct text name, bool past_prefix)
{
    size_t low = 0, high = rows->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        struct text topic = rows->rows[middle]->topic;
        if (topic_compare(topic, name) < 0 || (past_prefix && text_starts_with(topic, name)))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct topic_rows *rows, size_t place, struct text topic)
{
    return place < rows->count && text_equals(rows->rows[place]->topic, topic);
}

struct topic_row *topic_rows_add(struct topic_rows *rows, struct text topic)
{
    size_t place = search(rows, topic, false);
    if (is_at(rows, place, topic))
        return rows->rows[place];
    if (place == rows->capacity)
        return NULL;
    struct topic_row *row = calloc(1, sizeof *row + topic.length);
    if (!row) {
        rows->failed = true;
        return NULL;
    }
    row->topic = (struct text){memcpy(row->storage, topic.bytes, topic.length), topic.length};
    if (rows->count == rows->capacity)
        free(rows->rows[--rows->count]);
    memmove(&rows->rows[place + 1], &rows->rows[place],
            (rows->count++ - place) * sizeof(struct topic_row *));
    rows->rows[place] = row;
    return row;
}

static struct run run_of(const struct topic_rows *rows, struct text selector)
{
    if (selector_is_wildcard(selector)) {
        selector.length--;
        return (struct run){search(rows, selector, false), search(rows, selector, true)};
    }
    size_t place = search(rows, selector, false);
    return (struct run){place, place + is_at(rows, place, selector)};
}

static int compare_runs(const void *first, const void *second)
{
    const struct run *a = first, *b = second;
    return (a->first > b->first) - (a->first < b->first);
}

void topic_rows_count(struct topic_rows *rows, struct text selectors)
{
    struct run runs[SELECTORS_MAX];
    size_t count = 0;
    for (struct text selector; count < SELECTORS_MAX && text_split(&selectors, '\n', &selector);)
        runs[count++] = run_of(rows, selector);
    qsort(runs, count, sizeof runs[0], compare_runs);

    for (size_t i = 0, counted_end = 0; i < count; i++) {
        size_t first = max_u64(runs[i].first, counted_end);
        if (first >= runs[i].end)
            continue;
        counted_end = runs[i].end;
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
