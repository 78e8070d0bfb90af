/* The one path by which bytes reach a subscriber: a fill from the stream's cursor, then one send.
 * Whatever was published since the stream's last turn shares that write, so writes coalesce under
 * load and an idle server adds no delay. */
#pragma once

#include "worker/stream/stream.h"

/* Sends what the streams' scratch buffer holds, together with the first fill. */
void stream_send_opening(struct worker *worker, struct stream *stream);

/* Appends a jittered retry line and, with `control`, broker.bye. */
void deliver_append_farewell(const struct worker *worker, enum end_reason reason, bool control,
                             struct buffer *out);

/* Serves a bounded number of the streams that wait. */
void streams_send(struct worker *worker);

/* Gives each chosen stream that waits one fill out of turn, but none after `until_ms`. */
void streams_final_flush(struct worker *worker, const struct stream_filter *filter,
                         uint64_t until_ms);

bool streams_have_work(const struct worker *worker);
