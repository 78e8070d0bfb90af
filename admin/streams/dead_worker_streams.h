/* Keeps copies of the last streams of dead workers, so that `ended` can list them after those
 * workers' stream tables have been destroyed. */
#pragma once

#include "admin/streams/stream_info.h"
#include "admin/streams/worker_totals.h"

/* The sort key that orders the ended streams of all workers. */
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

/* Returns NULL if memory runs out. */
struct dead_worker_streams *dead_worker_streams_new(void);
void dead_worker_streams_free(struct dead_worker_streams *saved);

/* Saves a dead worker's streams: first those that were live, then those that ended last, up to a
 * few thousand in all. */
void dead_worker_streams_save(struct dead_worker_streams *saved, const struct worker_entry *worker,
                              uint64_t died_ms);

/* Returns the newest saved stream that is older than `key`, or NULL. It is valid until the next
 * dead_worker_streams_save. */
const struct saved_stream *dead_worker_streams_before(const struct dead_worker_streams *saved,
                                                      struct end_key key);

/* These carry the saved streams through an upgrade; see base/os/handover.h. */
void dead_worker_streams_encode(const struct dead_worker_streams *saved, struct buffer *out);
void dead_worker_streams_decode(struct dead_worker_streams *saved, struct binary_reader *in);
