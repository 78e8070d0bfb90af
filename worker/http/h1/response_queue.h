/* Puts the responses of an HTTP/1 connection in order. Handlers may answer pipelined requests in
 * any order, so each request has an entry here, and responses are written from the front. */
#pragma once

#include "worker/http/exchange.h"
#include "worker/http/h1/response.h"

/* The place of one request's response in the queue. */
struct queued_response {
    struct list link;
    struct connection *connection;
    struct exchange *exchange; /* NULL once the request has been answered */
    struct h1_framing framing;
    bool expects_continue;
    bool may_stream;
    struct buffer bytes; /* the response, if it was ready before an earlier one */
};

struct response_queue {
    struct list entries;
    size_t length;
};

void response_queue_init(struct response_queue *queue);
/* Cancels the exchanges that have not been answered. */
void response_queue_free(struct response_queue *queue);

/* Closes the connection and returns NULL if memory runs out. */
struct queued_response *response_queue_add(struct response_queue *queue,
                                           struct connection *connection,
                                           struct h1_framing framing);

/* The oldest entry, or NULL. */
static inline struct queued_response *response_queue_first(const struct response_queue *queue)
{
    return queue->length > 0 ? container_of(queue->entries.next, struct queued_response, link)
                             : NULL;
}

/* Gives the entry its response. Every response whose turn has come then goes to the connection's
 * output, and its entry is freed. */
void response_queue_answer(struct response_queue *queue, struct queued_response *queued,
                           const struct response *response);
