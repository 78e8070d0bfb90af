/* Passes publishes from HTTP routes to the master, which alone writes the log.
 *
 * A route begins a publish, appends its data as that arrives, and submits it. Each submitted
 * publish is completed exactly once: by the master's reply, by a refusal, or by its deadline.
 * A request of the HTTP API takes the same steps. */
#pragma once

#include "shm/ipc/command_messages.h"
#include "shm/ipc/relay_batch.h"
#include "worker/context.h"

struct master_publish;

/* Gets the event's id, or an error that is not NULL. The publish is freed when this returns. */
typedef void master_publish_done(void *owner, const struct error *error, struct text id);

bool master_publishes_start(struct worker *worker);
/* Fails the submitted publishes that are left. All others must have been cancelled. */
void master_publishes_stop(struct worker *worker);

/* Copies the publication. Returns NULL if memory runs out. */
struct master_publish *master_publish_begin(struct worker *worker,
                                            const struct publication *publication,
                                            master_publish_done *done, void *owner);

/* Begins a request of the HTTP API, to whose body the caller may append. Instead of an id, `done`
 * gets the master's reply, also with an error; the reply is absent if the master gave none. */
struct master_publish *master_command_begin(struct worker *worker,
                                            const struct api_request *request,
                                            master_publish_done *done, void *owner);

/* Begins a request for a page of Mercure subscriptions; see PRESENCE_LIST_SUBSCRIPTIONS. `done`
 * gets the page in place of an id. */
struct master_publish *master_subscriptions_begin(struct worker *worker, struct text prefix,
                                                  struct text after, master_publish_done *done,
                                                  void *owner);

/* Copies a batch of a relayed body. In `done`, master_publish_stored says how many of its events
 * are known to be stored. */
struct master_publish *master_relay_begin(struct worker *worker, const struct relay_batch *batch,
                                          master_publish_done *done, void *owner);
uint64_t master_publish_stored(const struct master_publish *publish);

/* Counts `bytes` of body data, in place of *held, against the limit for all of the worker's
 * publishes. Only an increase can fail. */
bool master_publishes_hold(struct worker *worker, size_t *held, size_t bytes, struct error *error);

/* Adds to the event's data, whose size the caller must limit. Fails if the worker already holds too
 * much data for all its publishes together; cancel the publish then. */
bool master_publish_append(struct master_publish *publish, struct text piece, struct error *error);

/* The data is complete. `done` may be called before this returns. */
void master_publish_submit(struct master_publish *publish);

/* Frees the publish without calling `done`. If it was submitted, it may still be published. */
void master_publish_cancel(struct master_publish *publish);

void master_publishes_handle_reply(struct worker *worker, const struct message_published *reply);
void master_commands_handle_reply(struct worker *worker, const struct message_reply *reply);

/* Fails the publishes that have waited too long, or all of them if the master is silent or gone. */
void master_publishes_expire(struct worker *worker);

/* While this is true, a connection that is waiting for a response should read no more requests. */
bool master_publishes_are_congested(const struct worker *worker);

/* The time since the master's last heartbeat; UINT64_MAX if the master has gone. */
uint64_t master_silence_ms(const struct worker *worker);
