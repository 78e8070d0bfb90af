/* The presence events of /events: broker.presence, broker.join and broker.leave. These are the two
 * presence functions of its encoders. */
#pragma once

#include "worker/history/encoder.h"

void presence_events_snapshot(const struct encoder *encoder,
                              const struct encoder_presence *snapshot, struct buffer *out);
void presence_events_change(const struct encoder *encoder, bool has_joined,
                            const struct presence_member *member, struct buffer *out);
