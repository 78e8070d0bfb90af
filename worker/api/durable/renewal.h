/* Keeps a stream with a TTL from expiring while it is being read. Only the master can restart the
 * timer, so a worker sends it a request now and then, and does not wait for the answer. */
#pragma once

#include "shm/topics/durable_reader.h"
#include "worker/context.h"

/* Returns false if memory runs out. */
bool durable_renewals_start(struct worker *worker);
void durable_renewals_stop(struct worker *worker);

/* Notes a read of the reader's stream. After a live one, the stream is renewed for as long as this
 * worker has subscribers of it. */
void durable_note_read(struct worker *worker, const struct durable_reader *reader, bool is_live);
