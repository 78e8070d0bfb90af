/* Holds back the answer to a delete until the topic table has counted the deleted topics, which it
 * does in slices after the deletion is committed. */
#pragma once

#include "base/model/event_id.h"
#include "base/os/completion.h"
#include "base/util/buffer.h"
#include "base/util/list.h"

/* It holds memory only while a delete is unanswered. */
struct deletion_counts {
    struct list waiters;   /* oldest first */
    struct buffer results; /* the counts that arrived while the oldest waiter was waiting */
    uint64_t result_total; /* the number of results so far, with those that were dropped */
};

void deletion_counts_init(struct deletion_counts *counts);

/* Replaces *completion with one for the sequencer, which must succeed with the id of the last of
 * `records` consecutive deletion records. The original completion then gets the number of topics.
 * Returns false, and changes nothing, if out of memory. */
bool deletion_counts_wrap(struct deletion_counts *counts, size_t records,
                          struct completion *completion);

/* Reports what the deletion record with this id removed. Call it in the order of the log. */
void deletion_counts_report(struct deletion_counts *counts, struct event_id id, uint64_t topics);

/* Fails the deletes that were stored more than `timeout_ms` ago and still have no count. That
 * happens on a node that cannot read its own deletion back from Redis. */
void deletion_counts_expire(struct deletion_counts *counts, uint64_t timeout_ms);

static inline bool deletion_counts_is_idle(const struct deletion_counts *counts)
{
    return list_is_empty(&counts->waiters);
}
