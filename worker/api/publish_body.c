/* Passes each piece of the body on to the publish that the handler has begun. */
#include "worker/api/publish_body.h"

#include <stdlib.h>

void publish_body_free(struct publish_body *body)
{
    buffer_free(&body->for_answer);
    free(body);
}

void publish_body_append(struct exchange *exchange, struct text piece)
{
    const struct publish_body *body = exchange->state;
    struct error error;
    if (master_publish_append(body->publish, piece, &error))
        return;
    void (*refuse)(struct exchange *, const struct error *) = body->refuse;
    publish_body_abort(exchange);
    refuse(exchange, &error);
}

void publish_body_end(struct exchange *exchange)
{
    const struct publish_body *body = exchange->state;
    master_publish_submit(body->publish);
}

void publish_body_abort(struct exchange *exchange)
{
    struct publish_body *body = exchange->state;
    master_publish_cancel(body->publish);
    publish_body_free(body);
}
