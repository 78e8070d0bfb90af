/* Writes the lines of the `watch` command to the connections that are watching. A watcher whose
 * output buffer is full loses lines, and gets a `missed` line with their number as soon as it has
 * room again. In every function, `watchers` is a list of struct watcher. */
#pragma once

#include "admin/protocol/output_buffer.h"
#include "admin/streams/filter.h"
#include "base/util/list.h"

struct admin;
struct event;

struct watcher {
    struct list node;
    struct filter filter;
    struct output_buffer *output;
    struct event *wake; /* activated when there are lines to flush */
    uint64_t missed;
};

/* Writes a line to each watcher whose filter matches the stream. `change` is the line's `event`,
 * such as "opened", and happened at the monotonic time `at_ms`. */
void watchers_report_change(struct list *watchers, const struct admin *admin, const char *change,
                            const struct stream_info *info, uint64_t at_ms);
void watchers_report_worker_died(struct list *watchers, pid_t pid, uint64_t streams);

/* Counts changes that were overwritten before they could be read. It is unknown which filters they
 * matched, so they count as missed for every watcher. A count of 0 only sends any pending `missed`
 * lines. */
void watchers_add_missed(struct list *watchers, uint64_t count);

/* True if every watcher's output buffer is at least half full. */
bool watchers_are_all_behind(const struct list *watchers);
