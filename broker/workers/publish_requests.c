#include "broker/workers/publish_requests.h"

#include "base/util/clock.h"

static void answer(void *owner, uint64_t request, const struct outcome *outcome)
{
    struct child *child = owner;
    struct message_published message = {request, ERROR_NONE, outcome->id};
    if (outcome->error) {
        message.code = outcome->error->code;
        message.text = text_from(outcome->error->message);
    }
    if (child->channel)
        message_send_published(child->channel, &message);
    child_release(child);
}

bool intake_take(struct publisher *publisher, struct child *child, struct text body)
{
    static const struct error too_late = {
        ERROR_UNAVAILABLE, "the broker did not get to this event in time; it was not published"};
    struct message_publish message;
    struct publication publication;
    struct text topics[SELECTORS_MAX];
    if (!message_decode_publish(body, &message) ||
        !publication_decode(message.publication, &publication, topics))
        return false;

    /* The hold keeps a late answer from reaching the next worker in this seat. */
    child->holds++;
    if (clock_monotonic_ms() > message.deadline_ms) {
        answer(child, message.request, &(struct outcome){.error = &too_late});
        return true;
    }
    publisher_submit(publisher, &publication, (struct completion){answer, child, message.request});
    if (publisher_is_congested(publisher))
        channel_pause(child->channel, true);
    return true;
}

void intake_resume(const struct supervisor *supervisor)
{
    for (size_t worker_slot = 0; worker_slot < supervisor_worker_slots(supervisor); worker_slot++) {
        const struct child *child = supervisor_child(supervisor, worker_slot);
        if (child && child->channel)
            channel_pause(child->channel, false);
    }
}
