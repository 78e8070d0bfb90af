/* log.access: a line for each ended stream and each refused request. A worker writes at most
 * ACCESS_LINES_PER_SECOND of each kind, and then says how many it has left out. */
#pragma once

#include "base/model/refusal.h"
#include "worker/context.h"

#define ACCESS_LINES_PER_SECOND 500

/* These do nothing unless log.access is on. */
void access_log_refusal(struct worker *worker, const struct refusal *refusal);
/* Call this once the stream in this slot has ended. */
void access_log_stream(struct worker *worker, uint32_t index);

/* Call this several times a second. It reports the lines that were left out. */
void access_log_tick(struct worker *worker);
