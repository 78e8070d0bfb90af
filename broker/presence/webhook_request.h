/* Writes a webhook's HTTP request, signed as Standard Webhooks describes. No I/O. */
#pragma once

#include "broker/presence/webhook_queue.h"

/* Appends the JSON body, and the headers as lines that end in LF. `secret` is
 * presence.webhook_secret. Returns false if memory runs out. */
bool webhook_request_write(const struct webhook *webhook, struct text secret, uint64_t wall_ms,
                           struct buffer *headers, struct buffer *body);
