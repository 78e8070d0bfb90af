/* The rows of a `topics` reply while it is being built. Of all the topics added, it keeps the first
 * `capacity` in byte order. A topic that has been pushed off the end can never be added again. */
#pragma once

#include "base/util/text.h"

struct listing_row {
    uint64_t events, bytes;
    uint64_t subscribers;
    double rate;
    bool finished;
    struct text topic;
    char storage[];
};

struct topic_rows {
    struct listing_row **rows;
    size_t count, capacity;
    bool failed; /* memory ran out */
};

void topic_rows_init(struct topic_rows *rows, size_t capacity);
void topic_rows_free(struct topic_rows *rows);

/* Returns the topic's row, creating it if necessary. Returns NULL if the topic sorts after all rows
 * of a full table, or if memory runs out. */
struct listing_row *topic_rows_add(struct topic_rows *rows, struct text topic);

/* Counts one stream as one subscriber of each row that its selectors match. `selectors` are
 * separated by LF. No row may be added after the first call, and the counts are valid only after
 * topic_rows_end_count. */
void topic_rows_count(struct topic_rows *rows, struct text selectors);
void topic_rows_end_count(struct topic_rows *rows);
