/* Orders to workers whose completion somebody waits for: end these streams; use this configuration.
 *
 * An order is complete when every worker has answered or died, or after a second. A worker that is
 * stopped still finds the order in its channel, ahead of any later one, when it runs again. */
#pragma once

#include "base/os/completion.h"
#include "broker/workers/supervisor.h"

struct orders;

/* NULL without memory. */
struct orders *orders_new(struct event_base *base, struct supervisor *supervisor);
/* Completes what is still open. Harmless for NULL. */
void orders_free(struct orders *orders);

/* For these two, a completion whose `done` is NULL waits for nothing. */

/* `serial` names the worker if the choice is by handle. The outcome counts the streams; a silent
 * worker's are counted from its slab. */
void orders_end_streams(struct orders *orders, uint64_t serial, const struct stream_filter *filter,
                        enum end_reason reason, struct completion completion);
/* A worker that cannot apply the bundle is replaced. */
void orders_configure(struct orders *orders, struct text bundle, struct completion completion);

/* Takes a DONE message; false if it is malformed. */
bool orders_take_answer(struct orders *orders, const struct child *child, struct text body);
/* The worker in this seat has died. */
void orders_excuse(struct orders *orders, size_t worker_slot);
