/* The `body`, `end` and `abort` functions of a handler that publishes the request's body as it is.
 */
#pragma once

#include "worker/api/publish_to_master.h"
#include "worker/http/handler.h"

/* The exchange's state is allocated with malloc, and is or starts with this. */
struct publish_body {
    struct master_publish *publish;
    struct buffer for_answer; /* what the handler keeps of the request's head */
    /* Answers in the handler's own format if the body is too large, or memory runs out. */
    void (*refuse)(struct exchange *exchange, const struct error *error);
};

/* Frees the exchange's whole state. */
void publish_body_free(struct publish_body *body);

void publish_body_append(struct exchange *exchange, struct text piece);
void publish_body_end(struct exchange *exchange);
void publish_body_abort(struct exchange *exchange);
