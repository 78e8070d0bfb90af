/* The rows of a `topics` reply while it is being worked out: the first `capacity` names offered, in
 * byte order. A name that has dropped off the end never returns. */
#pragma once

#include "base/util/text.h"

struct topic_row {
    uint64_t events;
    uint64_t subscribers;
    double rate;
    bool finished;
    struct text topic;
    char storage[];
};

struct topic_rows {
    struct topic_row **rows;
    size_t count, capacity;
    bool failed; /* memory ran out */
};

void topic_rows_init(struct topic_rows *rows, size_t capacity);
void topic_rows_free(struct topic_rows *rows);

/* The topic's row, which is new if need be; or NULL if it sorts too late. */
struct topic_row *topic_rows_add(struct topic_rows *rows, struct text topic);

/* Counts one stream, once, on each row that it subscribes to. `selectors` are joined by LF. The
 * counts make sense only after topic_rows_end_count, and no row may be added from the first call.
 */
void topic_rows_count(struct topic_rows *rows, struct text selectors);
void topic_rows_end_count(struct topic_rows *rows);
