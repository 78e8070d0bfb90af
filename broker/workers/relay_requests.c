/* Each event of a batch, and the step after them, is a publication of its own. They are numbered
 * from 1, and share `first_refused`, by which the rules skip those that follow a refusal. */
#include "broker/workers/relay_requests.h"

#include "base/model/event_id.h"
#include "base/util/clock.h"
#include "shm/ipc/relay_batch.h"

#include <stdlib.h>

struct answer {
    struct worker_process *worker;
    uint64_t request;
    size_t awaited; /* completions, and one more while the batch is being submitted */
    uint64_t events;
    uint64_t first_refused; /* the rules may change their decision until a completion confirms it */
    uint64_t first_failed;  /* the number of the publication that `error` is from */
    uint64_t id_number;     /* the number of the publication that `id` is from */
    char id[EVENT_ID_BYTES];
    size_t id_length;
    struct error error;
};

static void send_refusal(struct worker_process *worker, uint64_t request, struct text message)
{
    message_send_published(worker->channel, &(struct message_published){.request = request,
                                                                        .code = ERROR_UNAVAILABLE,
                                                                        .text = message});
}

static void release(struct answer *answer)
{
    if (--answer->awaited > 0)
        return;
    bool has_failed = answer->first_failed != UINT64_MAX;
    const struct message_published message = {
        .request = answer->request,
        .code = has_failed ? answer->error.code : ERROR_NONE,
        .text = has_failed ? text_from(answer->error.message)
                           : (struct text){answer->id, answer->id_length},
        .stored = min_u64(answer->events, answer->first_failed - 1),
    };
    if (answer->worker->channel)
        message_send_published(answer->worker->channel, &message);
    worker_process_release(answer->worker);
    free(answer);
}

/* The answer has the id of the last event or, in a batch without events, that of its step. The
 * number 0 stands for RELAY_ABANDON, whose outcome changes nothing for the worker. */
static void on_done(void *owner, uint64_t number, const struct outcome *outcome)
{
    struct answer *answer = owner;
    if (outcome->error && number > 0 && number < answer->first_failed) {
        answer->first_failed = answer->first_refused = number;
        answer->error = *outcome->error;
    } else if (!outcome->error && number > answer->id_number &&
               number <= max_u64(answer->events, 1) && outcome->id.length <= sizeof answer->id) {
        answer->id_number = number;
        answer->id_length = text_copy(answer->id, outcome->id).length;
    }
    release(answer);
}

static void submit(struct publisher *publisher, struct publication *publication, uint64_t number,
                   struct answer *answer)
{
    publication->relay.first_refused = &answer->first_refused;
    publication->relay.number = number;
    answer->awaited++;
    publisher_submit(publisher, publication, (struct completion){on_done, answer, number});
}

static void submit_events(struct publisher *publisher, const struct relay_batch *batch,
                          const struct publication *common, struct answer *answer)
{
    struct text rest = batch->events;
    for (struct sse_event event;
         answer->first_failed == UINT64_MAX && relay_batch_take_event(&rest, &event);) {
        char key[PUBLICATION_NAME_MAX_BYTES + PUBLICATION_KEY_SUFFIX_BYTES];
        struct publication publication = *common;
        publication.data = event.data;
        if (event.name.bytes)
            publication.event = event.name;
        if (common->key.bytes)
            publication.key =
                publication_number_key(common->key, batch->first_number + answer->events, key);
        submit(publisher, &publication, ++answer->events, answer);
    }
}

static void submit_step(struct publisher *publisher, const struct relay_batch *batch,
                        const struct publication *common, struct answer *answer)
{
    struct publication publication = *common;
    publication.data = publication.event = publication.key = TEXT_ABSENT;
    publication.relay.opens = batch->step == RELAY_OPEN;
    publication.abandoned = batch->step == RELAY_ABANDON;
    if (batch->step == RELAY_OPEN || batch->step == RELAY_TOUCH) {
        publication.kind = PUBLICATION_TOUCH;
        publication.finish_after_ms = batch->timer_ms;
    }
    if (publication.abandoned)
        submit(publisher, &publication, 0, answer);
    else if (batch->step != RELAY_CONTINUE && answer->first_failed == UINT64_MAX)
        submit(publisher, &publication, answer->events + 1, answer);
}

bool relay_request_handle(struct publisher *publisher, struct worker_process *worker,
                          struct text body)
{
    struct message_publish message;
    struct relay_batch batch;
    struct publication common;
    struct text topics[SELECTORS_MAX];
    if (!message_decode_publish(body, &message) ||
        !relay_batch_decode(message.publication, &batch) ||
        !publication_decode(batch.publication, &common, topics) ||
        common.kind != PUBLICATION_PUBLISH || common.key.length > PUBLICATION_NAME_MAX_BYTES)
        return false;
    if (clock_monotonic_ms() > message.deadline_ms) {
        send_refusal(worker, message.request, TEXT("the broker did not get to the events in time"));
        return true;
    }
    struct answer *answer = malloc(sizeof *answer);
    if (!answer) {
        send_refusal(worker, message.request, TEXT("out of memory"));
        return true;
    }
    *answer = (struct answer){worker, message.request, .awaited = 1, .first_refused = UINT64_MAX,
                              .first_failed = UINT64_MAX};
    common.relay.timer_ms = batch.timer_ms;
    /* Keep this worker's struct alive until the answer, as for a single publish. */
    worker->references++;
    submit_events(publisher, &batch, &common, answer);
    submit_step(publisher, &batch, &common, answer);
    release(answer);
    if (publisher_is_congested(publisher))
        channel_pause(worker->channel, true);
    return true;
}
