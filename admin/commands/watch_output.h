/* The lines of `watch`, and who gets them. A watcher whose outlet is full loses lines, and is told
 * how many as soon as it has room again. `watchers` is a list of struct watcher. */
#pragma once

#include "admin/protocol/output_buffer.h"
#include "admin/streams/filter.h"
#include "base/util/list.h"

struct event;

struct watcher {
    struct list node;
    struct filter filter;
    struct output_buffer *output;
    struct event *wake; /* made active when there are lines to flush */
    uint64_t missed;
};

/* `change` happened at the monotonic time `at_ms`. */
void watchers_report_change(struct list *watchers, const char *change,
                            const struct stream_info *info, uint64_t at_ms);
void watchers_report_worker_died(struct list *watchers, pid_t pid, uint64_t streams);

/* Changes that were overwritten before they were read. Nobody knows whose they were, so they count
 * for every watcher; with 0, this only sends the counts that are owed. */
void watchers_add_missed(struct list *watchers, uint64_t count);

bool watchers_are_all_behind(const struct list *watchers);
