/* The master's side of the PUBLISH and PUBLISHED messages. */
#include "broker/workers/publish_requests.h"

#include "base/util/clock.h"

static void answer(void *owner, uint64_t request, const struct outcome *outcome)
{
    struct worker_process *worker = owner;
    struct message_published message = {.request = request, .text = outcome->id};
    if (outcome->error) {
        message.code = outcome->error->code;
        message.text = text_from(outcome->error->message);
    }
    if (worker->channel)
        message_send_published(worker->channel, &message);
    worker_process_release(worker);
}

bool publish_request_handle(struct publisher *publisher, struct worker_process *worker,
                            struct text body)
{
    static const struct error too_late = {
        ERROR_UNAVAILABLE, "the broker did not get to this event in time; it was not published"};
    struct message_publish message;
    struct publication publication;
    struct text topics[SELECTORS_MAX];
    if (!message_decode_publish(body, &message) ||
        !publication_decode(message.publication, &publication, topics))
        return false;

    /* Keep this worker's struct alive until the answer. If the worker dies first, the answer is
     * dropped instead of going to its replacement. */
    worker->references++;
    if (clock_monotonic_ms() > message.deadline_ms) {
        answer(worker, message.request, &(struct outcome){.error = &too_late});
        return true;
    }
    publisher_submit(publisher, &publication, (struct completion){answer, worker, message.request});
    if (publisher_is_congested(publisher))
        channel_pause(worker->channel, true);
    return true;
}
