/* A worker with real streams over a real log, and without connections or a master. */
#pragma once

#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"
#include "worker/stream/stream.h"

#include <event2/event.h>

/* The worker borrows `config`. Returns the master's side of its stream table. */
static inline struct stream_table *start_worker(struct worker *worker, struct config *config,
                                                struct history_fixture *history)
{
    history_fixture_open(history, false);
    struct stream_table *table = stream_table_create();
    struct worker_load *master_side = worker_load_create(1);
    *worker = (struct worker){
        .base = event_base_new(),
        .config = config,
        .stream_table = stream_table_writer_open(stream_table_descriptor(table)),
        .worker_load = worker_load_attach(worker_load_descriptor(master_side), 1, 0),
        .log_tail = log_tail_new(history->reader, history->topics, history->wake_filter,
                                 stream_wake, worker),
    };
    worker_load_destroy(master_side);
    worker->counters = stream_table_writer_counters(worker->stream_table);
    assert_true(streams_start(worker));
    return table;
}

/* Every stream must have been released. */
static inline void stop_worker(struct worker *worker, struct stream_table *table,
                               struct history_fixture *history)
{
    assert_int_equal(worker->streams->live, 0);
    streams_stop(worker);
    log_tail_free(worker->log_tail);
    worker_load_destroy(worker->worker_load);
    stream_table_writer_close(worker->stream_table);
    event_base_free(worker->base);
    history_fixture_close(history);
    stream_table_destroy(table);
}
