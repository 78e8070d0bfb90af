/* A response at the front goes straight to the connection. Any other waits in its entry. */
#include "worker/http/h1/response_queue.h"

#include <stdlib.h>

void response_queue_init(struct response_queue *queue)
{
    list_init(&queue->entries);
    queue->length = 0;
}

static void free_entry(struct response_queue *queue, struct queued_response *queued)
{
    list_remove(&queued->link);
    queue->length--;
    exchange_cancel(queued->exchange);
    buffer_free(&queued->bytes);
    free(queued);
}

void response_queue_free(struct response_queue *queue)
{
    list_for_each (node, &queue->entries)
        free_entry(queue, container_of(node, struct queued_response, link));
}

struct queued_response *response_queue_add(struct response_queue *queue,
                                           struct connection *connection, struct h1_framing framing)
{
    struct queued_response *queued = malloc(sizeof *queued);
    if (!queued) {
        connection_close(connection, REASON_OVERLOADED);
        return NULL;
    }
    *queued = (struct queued_response){.connection = connection, .framing = framing};
    list_append(&queue->entries, &queued->link);
    queue->length++;
    return queued;
}

void response_queue_answer(struct response_queue *queue, struct queued_response *queued,
                           const struct response *response)
{
    struct connection *connection = queued->connection;
    queued->exchange = NULL;
    bool is_first = queued == response_queue_first(queue);
    h1_response_append(response, queued->framing,
                       is_first ? connection_output(connection) : &queued->bytes);
    if (queued->bytes.failed)
        connection_close(connection, REASON_OVERLOADED);
    list_for_each (node, &queue->entries) {
        struct queued_response *first = container_of(node, struct queued_response, link);
        if (first->exchange)
            break;
        buffer_append_text(connection_output(connection), buffer_text(&first->bytes));
        free_entry(queue, first);
    }
    connection_schedule(connection);
}
