/* Collects who made a request and what it named, and records the request if it is refused. Every
 * answer of both HTTP versions passes through here, so a new route needs no code for this. */
#pragma once

#include "worker/http/exchange.h"

/* Notes the client, the method and the path. */
void refusal_notes_begin(struct exchange *exchange, const struct request *request);
/* As much of the request's path as the exchange must keep for its notes. */
struct text refusal_notes_path(const struct request *request);
void refusal_notes_free(struct exchange *exchange);

/* Does nothing if the status is below 400. */
void refusal_notes_answered(struct exchange *exchange, const struct response *response);
void refusal_notes_shed(struct exchange *exchange, const struct subscriber *subscriber,
                        const char *cause);
/* For a head that never reached a handler. */
void refusal_notes_bad_head(const struct connection *connection, const struct error *error);
