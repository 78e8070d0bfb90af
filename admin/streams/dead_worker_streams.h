/* Copies of the last streams of dead workers, whose slabs are gone, newest first. */
#pragma once

#include "admin/streams/stream_info.h"
#include "admin/streams/worker_totals.h"

/* Orders the ends of all streams, whichever worker served them. */
struct end_key {
    uint64_t ended_ms;
    uint64_t serial;
    uint64_t position; /* in the worker's ring of ended streams */
};

bool end_key_is_older(struct end_key a, struct end_key b);

struct saved_stream {
    struct end_key key;
    struct stream_info info;
    size_t text_length;
    char text[];
};

struct dead_worker_streams;

/* NULL without memory. */
struct dead_worker_streams *dead_worker_streams_new(void);
void dead_worker_streams_free(struct dead_worker_streams *saved);

/* Takes in a dead worker's last ended streams and some thousands of its live ones. */
void dead_worker_streams_save(struct dead_worker_streams *saved, const struct worker_entry *worker,
                              uint64_t died_ms);

/* The newest grave that is older than `key`, or NULL. It lasts until the next burial. */
const struct saved_stream *dead_worker_streams_before(const struct dead_worker_streams *saved,
                                                      struct end_key key);
