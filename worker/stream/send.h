/* The one path by which bytes reach a subscriber: read a batch from the stream's cursor, then send
 * it in one write. Everything that was published since the stream's last turn shares that write, so
 * writes are combined under load and an idle broker adds no delay. */
#pragma once

#include "worker/history/encoder.h"
#include "worker/stream/stream.h"

/* Sends to a bounded number of the queued streams. Call it once in each turn of the loop. */
void streams_send(struct worker *worker);

/* True if streams are still queued, so the loop must not sleep. */
bool streams_have_work(const struct worker *worker);

/* Sends one batch at once to a queued stream, ahead of ending it. */
void stream_final_flush(struct worker *worker, struct stream *stream);

/* The rest is for subscribe.c. Each of these appends to the streams' scratch buffer, and a send
 * includes whatever that buffer already holds. */

/* Sends a new stream's opening and first batch in one write. If other new streams have used up this
 * turn's work, the batch waits for a later turn. */
void stream_send_first_batch(struct worker *worker, struct stream *stream, uint64_t now_ms);

/* Sends the last bytes of a draining stream, and finishes its response. `id` is for the encoder's
 * `end`. */
void stream_send_end(struct worker *worker, struct stream *stream, const struct encoder *encoder,
                     struct text id, uint64_t now_ms);

/* Only appends those last bytes. */
void stream_append_end(struct worker *worker, const struct encoder *encoder, enum end_reason reason,
                       struct text id);
