/* Two ways for a handler to wait before it answers. Both suspend the exchange (see
 * exchange_suspend), so the handler's `head` is called again afterwards, and makes all of its
 * checks again. */
#pragma once

#include "worker/http/handler.h"

/* Returns false if memory runs out. */
bool exchange_waits_start(struct worker *worker);
/* Every exchange must have ended. */
void exchange_waits_stop(struct worker *worker);

/* For a long poll: enters the exchange in the stream table without sending a head. The subscriber's
 * encoder must have STOPS_AT_ANYTHING. The wait is over when the stream ends, which it does when
 * something arrives for it, after `timeout_ms`, or for any reason that ends other streams. The
 * reason is then in exchange->hold_ended, and an HTTP/1 connection stays usable. The handler needs
 * opens_streams. Returns false if memory runs out. */
bool exchange_hold(struct exchange *exchange, const struct request *request,
                   const struct subscriber *subscriber, uint64_t timeout_ms);

/* Waits a few milliseconds, and sets exchange->retrying_since_ms the first time. Returns false if
 * the exchange has been retrying for two seconds, or if memory runs out. */
bool exchange_retry_soon(struct exchange *exchange, const struct request *request);

/* True if another node of the cluster may have stored something before this request came that this
 * node does not have yet. It becomes false after exchange_retry_soon, once the node has caught up.
 */
bool exchange_may_be_behind(const struct exchange *exchange);
