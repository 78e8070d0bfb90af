/* Translates between the ids of updates and positions in the log.
 *
 * An update has its publisher's id if there is one. Any other has its event id after
 * EVENT_ID_URN_PREFIX, which needs no entry in the topic index. */
#pragma once

#include "worker/history/log_tail.h"

#define MERCURE_EARLIEST "earliest"

enum id_search {
    ID_FOUND,
    ID_UNKNOWN,
    ID_RETRY, /* the history cannot answer yet */
};

/* Finds the oldest retained update with this id. *position is 0 at first. After ID_RETRY, pass it
 * again, and the search goes on from there. */
enum id_search mercure_find_id(struct log_tail *log_tail, struct text id, uint64_t *position);

/* Appends the id of the newest retained update, or "earliest". Returns false if the history cannot
 * answer yet. */
bool mercure_append_newest_id(struct log_tail *log_tail, struct buffer *out);
