/* HTTP publishes on their way to the master, which alone writes the log. Each is answered exactly
 * once: by the master, by a refusal or by its deadline. */
#pragma once

#include "shm/ipc/messages.h"
#include "worker/api/router.h"
#include "worker/context.h"

struct forward;

/* The forward is freed when this returns. */
typedef void forward_answered(void *owner, const struct response *response);

bool forwards_start(struct worker *worker);
/* Every forward must have been answered or cancelled. */
void forwards_stop(struct worker *worker);

/* Starts collecting the body of a ROUTE_PUBLISH. NULL without memory. */
struct forward *forward_begin(struct worker *worker, const struct route *route,
                              forward_answered *answered, void *owner);

/* False if the body is too large, or the worker holds too many bodies: refuse it then. */
bool forward_append(struct forward *forward, struct text piece, struct error *error);

/* The body is whole. The answer may come before this returns. */
void forward_submit(struct forward *forward);

/* Answers at once. */
void forward_refuse(struct forward *forward, const struct error *error);

/* Frees it unanswered. If it was submitted it may still be published. Harmless for NULL. */
void forward_cancel(struct forward *forward);

void forwards_handle_reply(struct worker *worker, const struct message_published *reply);

/* Answers those that have waited too long; all of them once the master has gone. */
void forwards_expire(struct worker *worker);

/* While true, a connection that is owed an answer should read no further. */
bool forwards_are_congested(const struct worker *worker);

uint64_t forwards_master_silence_ms(const struct worker *worker);
