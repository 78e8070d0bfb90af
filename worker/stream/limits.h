/* The node's limits on streams: in all, for a subject and for an address. Workers add up each
 * other's counts without a lock, so streams that open at one moment may overshoot. */
#pragma once

#include "worker/stream/stream.h"

/* Counts the stream against each limit; or returns false, counting nothing, if one is reached. */
bool stream_limits_admit(struct worker *worker, struct stream *stream);

/* Counts an admitted stream against the limits that a reload has added. */
void stream_limits_recount(struct worker *worker, struct stream *stream);

/* Harmless for a stream that was not admitted. */
void stream_limits_release(struct worker *worker, struct stream *stream);
