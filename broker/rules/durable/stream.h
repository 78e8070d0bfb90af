/* What the rules for durable streams share.
 *
 *   stream.c   reading a stream's state, and writing its records
 *   rules.c    appending, closing, producers and renewing
 *   create.c   creating and forking
 *   delete.c   deleting, expiry, and the count of a stream's forks
 *
 * As in the other rules, everything is read and checked before anything is appended. Functions that
 * return false have set the refusal. */
#pragma once

#include "base/model/durable/content.h"
#include "base/model/durable/request.h"
#include "broker/rules/run.h"

/* The state borrows from the struct, so do not copy it. */
struct durable_stream {
    struct run_topic topic;
    struct durable_view view; /* only its state is set, and only if the stream exists */
};

static inline bool durable_stream_exists(const struct durable_stream *stream)
{
    return stream->topic.state.settings > 0;
}

/* Also makes the answer wait until what was read is committed. */
bool durable_stream_read(struct run *run, struct text name, struct durable_stream *out);

/* Checks that the body is one JSON value. */
bool durable_check_json(const struct run *run, struct text body);

/* About the size of the stream's record for a body, and never less. */
uint64_t durable_stream_record_bytes(const struct run *run, const struct durable_stream *stream,
                                     size_t body_bytes);
/* Checks durable_streams.max_bytes and the tenant's quota. Charge the bytes after appending. */
bool durable_stream_check_room(struct run *run, uint64_t bytes);
void durable_stream_charge(const struct run *run, uint64_t bytes);

/* Appends a record that carries the stream's present state. The caller sets the record's kind and
 * flags. `is_use` restarts the stream's timer. */
void durable_stream_write(const struct run *run, struct durable_stream *stream,
                          struct new_record new, bool is_use);
/* Writes a body unless it is empty, and then the end if `closes`. `producer` may be absent. Only a
 * body's record stores it, because a closed stream needs no more than `closed_by`. */
void durable_stream_extend(const struct run *run, struct durable_stream *stream, struct text body,
                           bool closes, struct text producer);
/* Puts the tail, and whether the stream is closed, in the answer. */
void durable_stream_describe(const struct run *run, const struct durable_stream *stream);

/* create.c */

void durable_create(struct run *run, const struct durable_request *request);

/* delete.c */

void durable_delete(struct run *run, struct durable_stream *stream);
