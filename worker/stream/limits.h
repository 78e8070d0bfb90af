/* The node's limits on streams: in all, for a subject and for an address. Workers add up each
 * other's counts without a lock, so streams that open at one moment may overshoot. */
#pragma once

#include "worker/stream/stream.h"

/* Counts the stream against each limit; or returns false, counting nothing, if one is reached. */
bool quota_admit(struct worker *worker, struct stream *stream);

/* Counts an admitted stream against the limits that a reload has added. */
void quota_recount(struct worker *worker, struct stream *stream);

/* Harmless for a stream that was not admitted. */
void quota_release(struct worker *worker, struct stream *stream);
