/* The node's limits on streams: in total, for each subject, and for each client address. Workers
 * add up each other's counts without a lock, so streams that open at the same moment may exceed a
 * limit. */
#pragma once

#include "worker/stream/stream.h"

/* Counts the stream against each limit. If a limit is already reached, it counts nothing and
 * returns a sentence that names the limit. Otherwise it returns NULL. */
const char *stream_limits_admit(struct worker *worker, struct stream *stream);

/* Counts an admitted stream against the limits that a reload has added. */
void stream_limits_recount(struct worker *worker, struct stream *stream);

/* Removes the stream from the counts. Does nothing for a stream that was not admitted. */
void stream_limits_release(struct worker *worker, struct stream *stream);
