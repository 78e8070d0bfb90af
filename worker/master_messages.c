/* One function for each message in shm/ipc/messages.h that a worker receives. Each returns false if
 * the message is malformed or unexpected, which breaks the channel. */
#include "worker/master_messages.h"

#include "base/util/clock.h"
#include "worker/api/authorize_later.h"
#include "worker/api/publish_to_master.h"
#include "worker/net/accept.h"
#include "worker/presence/stream_presence.h"
#include "worker/retirement.h"
#include "worker/sandbox.h"
#include "worker/stream/end_matching.h"
#include "worker/worker_internal.h"

static bool handle_start(struct worker_runtime *process, struct text body)
{
    if (!message_decode_start(body, &process->start))
        return false;
    worker_start(process);
    return true;
}

/* A `request` of 0 means that the master wants no answer. */
static void answer(struct worker *worker, uint64_t request, uint64_t count)
{
    if (request && worker->channel)
        message_send_done(worker->channel, &(struct message_done){request, count});
}

static bool handle_config(struct worker_runtime *process, struct text body)
{
    struct message_config message;
    struct error error;
    if (!message_decode_config(body, &message))
        return false;
    bool applied = worker_configure(process, message.bundle, &error);
    if (process->phase == AWAITING_CONFIG) {
        process->phase = READING_LOG;
        if (!applied || !sandbox_enter(process->start.history_fd, &error))
            worker_fail(process, "start", error.message);
    } else if (!applied) {
        logging_error("keeping the old configuration: %s", error.message);
    }
    answer(&process->worker, message.request, applied);
    return true;
}

static void on_streams_ended(void *worker, uint64_t request, const struct outcome *outcome)
{
    answer(worker, request, outcome->count);
}

static bool handle_revoke(struct worker_runtime *process, struct text body)
{
    struct worker *worker = &process->worker;
    struct message_revoke message;
    if (!message_decode_revoke(body, &message))
        return false;
    enum revocation_result result =
        revocations_add(&worker->auth->revoked, &message.revocation, clock_wall_ms());
    /* Without the revocation, this worker would accept revoked tokens, so it exits. The master
     * sends all revocations to the worker that replaces it. */
    if (result == REVOCATION_NO_ROOM)
        worker_fail(process, "store a revocation", "out of memory");
    else if (result == REVOCATION_NEW || message.request)
        streams_end_matching(worker, &(struct stream_filter){.subject = message.revocation.subject},
                             REASON_REVOKED, message.sent_ms,
                             (struct completion){on_streams_ended, worker, message.request});
    return true;
}

static bool handle_end(struct worker *worker, struct text body)
{
    struct message_end message;
    if (!message_decode_end(body, &message))
        return false;
    streams_end_matching(worker, &message.filter, message.reason, message.sent_ms,
                         (struct completion){on_streams_ended, worker, message.request});
    return true;
}

static bool handle_published(struct worker *worker, struct text body)
{
    struct message_published message;
    if (!message_decode_published(body, &message))
        return false;
    master_publishes_handle_reply(worker, &message);
    return true;
}

static bool handle_reply(struct worker *worker, struct text body)
{
    struct message_reply message;
    if (!message_decode_reply(body, &message))
        return false;
    master_commands_handle_reply(worker, &message);
    return true;
}

static bool handle_key_set(struct worker_runtime *process, struct text body)
{
    struct message_key_set message;
    struct error error;
    if (!process->worker.config || !message_decode_key_set(body, &message))
        return false;
    /* The master has loaded this set, so only memory can be lacking. The replacement gets it again.
     */
    if (!token_verifier_set_fetched_keys(&process->worker.auth->verifier, message.issuer,
                                         message.jwks, &error))
        worker_fail(process, "load a key set", error.message);
    return true;
}

static bool handle_answer(struct worker *worker, struct text body)
{
    struct message_answer message;
    if (!message_decode_answer(body, &message))
        return false;
    auth_waits_handle_answer(worker, &message);
    return true;
}

static bool on_message(void *context, uint8_t type, struct text body)
{
    struct worker_runtime *process = context;
    if (process->phase == STOPPED)
        return true;
    if (process->phase == AWAITING_START)
        return type == MESSAGE_START && handle_start(process, body);
    switch (type) {
    case MESSAGE_CONFIG:
        return handle_config(process, body);
    case MESSAGE_REVOKE:
        return handle_revoke(process, body);
    case MESSAGE_REVOCATIONS_SENT:
        process->has_all_revocations = true;
        return true;
    case MESSAGE_END:
        return handle_end(&process->worker, body);
    case MESSAGE_PUBLISHED:
        return handle_published(&process->worker, body);
    case MESSAGE_REPLY:
        return handle_reply(&process->worker, body);
    case MESSAGE_ATTACH:
        retirement_attach(process);
        return true;
    case MESSAGE_RETIRE:
        retirement_begin(process);
        return true;
    case MESSAGE_KEY_SET:
        return handle_key_set(process, body);
    case MESSAGE_ANSWER:
        return handle_answer(&process->worker, body);
    case MESSAGE_PRESENCE:
        return stream_presence_handle_message(&process->worker, body);
    case MESSAGE_DRAIN:
        worker_drain(process);
        return true;
    default:
        return false;
    }
}

static void on_master_gone(void *context, const char *cause)
{
    struct worker_runtime *process = context;
    struct worker *worker = &process->worker;
    logging_warning("stopping, having lost the master: %s", cause);
    channel_free(worker->channel);
    worker->channel = NULL;
    worker_drain(process);
    if (process->phase == SERVING) {
        /* Release the listening addresses, so that a new broker can bind them. */
        acceptor_close(worker, false);
        master_publishes_expire(worker);
    }
}

const struct channel_handlers master_message_handlers = {on_message, on_master_gone};
