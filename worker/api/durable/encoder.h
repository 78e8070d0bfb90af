/* The event stream of the Durable Streams protocol: each `data` event is followed by a `control`
 * event, which has the offset to resume from. */
#pragma once

#include "base/model/durable/content.h"
#include "base/model/durable/state.h"
#include "worker/history/encoder.h"

struct durable_control {
    struct durable_offset offset;
    uint64_t cursor;
    bool is_up_to_date, is_closed;
};

/* `body` is one or more records, joined as for a plain read. For JSON, that is one array. */
void durable_append_data_event(struct buffer *out, enum durable_content content, struct text body);
void durable_append_control_event(struct buffer *out, const struct durable_control *control);

/* The first writes a pair of events for each record. The second is for a long poll. */
extern const struct encoder durable_sse_encoder, durable_poll_encoder;
