/* Runs the log's eviction from the event loop. It evicts a bounded number of records at a time,
 * sets a timer for the next record to expire, saves checkpoints, and has fully evicted segment
 * files deleted on the delete thread. It also drives the compactor. */
#pragma once

#include "base/os/callback.h"
#include "broker/log/state_file.h"
#include "broker/log/writer.h"

struct eviction_timer;

/* The state file is saved before evicted records are deleted, because it holds the state that must
 * outlive them. `log_changed` is called when the timer has evicted records. `may_write` is called
 * when eviction_timer_holds_writes may have become false. Returns NULL if out of memory. */
struct eviction_timer *eviction_timer_new(struct event_base *base, struct log_writer *writer,
                                          struct job_thread *delete_thread,
                                          struct state_file *state_file,
                                          struct callback log_changed, struct callback may_write);
/* Wait for the delete thread's jobs first. */
void eviction_timer_free(struct eviction_timer *eviction);

/* Call this after a commit of `committed_bytes`, and with 0 when the history's limits change.
 * Returns true if it evicted anything; it does not call `log_changed`. */
bool eviction_timer_evict(struct eviction_timer *eviction, size_t committed_bytes);
/* Call this a few times a second. */
void eviction_timer_tick(struct eviction_timer *eviction);
/* True while the next batch should wait for compaction to free space. */
bool eviction_timer_holds_writes(const struct eviction_timer *eviction);
