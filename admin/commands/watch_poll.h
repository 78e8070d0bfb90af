/* Finds the changes that the `watch` command reports, by polling the workers' stream tables.
 * Watching costs the workers nothing, and the master polls only while someone is watching. */
#pragma once

#include "admin/commands/watch_output.h"
#include "admin/streams/worker_totals.h"

struct admin;
struct watch;

/* Returns NULL if memory runs out. */
struct watch *watch_new(struct admin *admin);
void watch_free(struct watch *watch);

/* Adds a watcher with the request's filter. Its lines are written to `output` from the next turn of
 * the event loop on. On failure, returns NULL and sets the request's error. */
struct watcher *watcher_new(struct watch *watch, struct admin_request *request,
                            struct output_buffer *output, struct event *wake);
void watcher_free(struct watcher *watcher);

/* Reports a leak that the audit has just confirmed. */
void watch_report_leak(struct watch *watch, const struct stream_info *info);

/* Reports a worker that has just ended with `streams` live streams. Takes ownership of its stream
 * table. */
void watch_worker_ended(struct watch *watch, const struct worker_entry *worker,
                        struct stream_table *stream_table, uint64_t streams, uint64_t died_ms);

/* Reports the remaining changes, within a short time limit, before the broker stops. */
void watch_finish(struct watch *watch);

/* These carry the watchers through an upgrade, so that they miss no change; see base/os/handover.h.
 * watcher_restore takes all that watcher_save wrote, and returns NULL if memory runs out. */
void watch_save(struct watch *watch, struct buffer *out);
void watch_restore(struct watch *watch, struct binary_reader *in);
void watcher_save(const struct watcher *watcher, struct buffer *out);
struct watcher *watcher_restore(struct watch *watch, struct text saved,
                                struct output_buffer *output, struct event *wake);
