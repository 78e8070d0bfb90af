/* Lets a request wait for what the worker needs to authorise it, which the master gets: an issuer's
 * keys, or the answer of auth.authorize_url.
 *
 * In both cases the exchange is suspended (see exchange_suspend), and the handler's `head` is
 * called when the wait is over. So the checks in authorize.h never wait, and a handler needs no
 * second code path. Every wait has a deadline, and their number and memory are bounded.
 *
 * The router waits for keys before it calls any handler. A handler that takes session cookies does
 * this in `head`, as events/subscribe.c does:
 *
 *     check the request, with exchange->auth_answer in place of a token if it is set;
 *     if the check gave 401, and auth_can_ask_application and auth_ask_application both return
 *     true, return without answering. */
#pragma once

#include "shm/ipc/auth_messages.h"
#include "worker/api/authorize.h"
#include "worker/http/handler.h"

/* Returns false if memory runs out. */
bool auth_waits_start(struct worker *worker);
/* Call this after every exchange has ended. */
void auth_waits_stop(struct worker *worker);
void auth_waits_handle_answer(struct worker *worker, const struct message_answer *message);

/* Returns true, having suspended the exchange, if the request's token names a key that its issuer
 * may have added since the last fetch. */
bool auth_wait_for_keys(struct exchange *exchange, const struct request *request);

/* True if auth.authorize_url is set and has not answered for this exchange, and the request has no
 * token, or a Bearer that is no JWT. `from_query` is as for auth_find_token. */
bool auth_can_ask_application(const struct exchange *exchange, const struct request *request,
                              struct text from_query);

/* Asks auth.authorize_url about the topics, and suspends the exchange. When `head` is called again,
 * exchange->auth_answer is set. Returns false if memory runs out. */
bool auth_ask_application(struct exchange *exchange, const struct request *request,
                          const struct text *topics, size_t topic_count);
