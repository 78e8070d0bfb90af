/* tenants.streams. A stream counts once for each tenant that owns one of its selectors. */
#pragma once

#include "worker/stream/stream.h"

/* Returns false, and reports it, if one of the stream's tenants is at the limit. */
bool tenant_limit_allows(struct worker *worker, const struct stream *stream);
/* Counts the stream under the present configuration, in place of any earlier count. */
void tenant_limit_count(struct worker *worker, const struct stream *stream);
void tenant_limit_release(struct worker *worker, const struct stream *stream);
