/* Finds the changes that `watch` reports, by polling the slabs. Workers do nothing for it, and
 * while nobody watches, neither does the master. */
#pragma once

#include "admin/commands/watch_output.h"
#include "admin/streams/worker_totals.h"

struct admin;
struct watch;

/* NULL without memory. */
struct watch *watch_new(struct admin *admin);
void watch_free(struct watch *watch);

/* Reads the filters. Lines go to `outlet` from the next turn on. NULL, with the call's problem, on
 * failure. */
struct watcher *watcher_new(struct watch *watch, struct admin_request *request,
                            struct output_buffer *output, struct event *wake);
void watcher_free(struct watcher *watcher);

/* The audit has just confirmed this stream's leak. */
void watch_report_leak(struct watch *watch, const struct stream_info *info);

/* The seat has just been vacated, with `streams` live. Takes over the slab. */
void watch_worker_ended(struct watch *watch, const struct worker_entry *worker,
                        struct stream_table *stream_table, uint64_t streams, uint64_t died_ms);

/* Tells what there is time to tell, before the broker stops. */
void watch_finish(struct watch *watch);
