/* Sends an ANSWER to each waiting request. */
#include "broker/identity/askers.h"

#define MAX_ASKERS 16384
/* One answer may be sent thousands of times at once, and a full channel would end the worker. */
#define MAX_QUEUED_BYTES (CHANNEL_MAX_QUEUE_BYTES / 4)

bool askers_add(struct askers *askers, struct asker asker)
{
    if (askers->items.length >= MAX_ASKERS * sizeof asker)
        return false;
    buffer_append(&askers->items, &asker, sizeof asker);
    return !askers->items.failed;
}

void asker_answer(struct asker asker, const struct worker_list *workers,
                  struct message_answer answer)
{
    for (size_t slot = 0; slot < workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(workers, slot);
        if (!worker || worker->serial != asker.serial)
            continue;
        if (channel_queued_bytes(worker->channel) > MAX_QUEUED_BYTES)
            answer = answer_retry("the broker is busy; try again");
        answer.request = asker.request;
        message_send_answer(worker->channel, &answer);
    }
}

void askers_answer(struct askers *askers, const struct worker_list *workers,
                   struct message_answer answer)
{
    struct asker asker;
    for (size_t offset = 0; offset < askers->items.length; offset += sizeof asker) {
        memcpy(&asker, askers->items.bytes + offset, sizeof asker);
        asker_answer(asker, workers, answer);
    }
    buffer_free(&askers->items);
}
