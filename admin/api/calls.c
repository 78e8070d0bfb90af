/* Schedules the calls of the HTTP API, and sends their replies to the workers.
 *
 * A single command starts as soon as it arrives. A batch runs as a job, so that it shares the
 * master's time with the listings. A call goes on when one of its own commands is answered. If it
 * waits for anything else, such as room in its worker's channel, a timer tries it again. */
#include "admin/api/call.h"

#include "admin/context.h"
#include "base/os/loop.h"

#include <event2/event.h>
#include <stdlib.h>

#define MAX_CALLS 8192
/* Callers without a token get no more room than this, so that they cannot lock out a backend. */
#define MAX_CALLS_FOR_ANONYMOUS 512
/* The bodies of all calls together. A small body is accepted even beyond this. */
#define MAX_BODY_BYTES (64u << 20)
#define SMALL_BODY_BYTES 4096
/* Replies are sent in pieces of this size, and only while less than that waits in the channel. */
#define PIECE_BYTES (1u << 20)
#define KEPT_SCRATCH_BYTES (256u << 10)
#define RETRY_MS 2

static void schedule_retry(struct api_calls *calls, uint64_t delay_ms)
{
    if (!list_is_empty(&calls->waiting) && !loop_set_timer(calls->retry, delay_ms))
        logging_error("the HTTP API cannot set a timer: out of memory");
}

static void release(struct sliced_job *job)
{
    struct api_call *call = container_of(job, struct api_call, job);
    struct api_calls *calls = call->calls;
    reply_queue_abandon(&call->replies);
    command_cancel(&call->running);
    if (call->wake)
        event_free(call->wake);
    buffer_free(&call->output.lines);
    list_remove(&call->node);
    list_remove(&call->waiting_node);
    calls->count--;
    calls->body_bytes -= call->api.body.length;
    calls->reader_count -= call->is_reader;
    if (call->is_reader)
        schedule_retry(calls, 0);
}

static struct channel *channel_of(const struct api_calls *calls, uint64_t serial)
{
    const struct master_api *master = &calls->admin->master;
    return master->worker_channel(master->context, serial);
}

/* Answers without a body. The worker then writes the error's message itself. */
static void refuse(struct channel *channel, uint64_t request, enum error_code code)
{
    if (channel)
        message_send_reply(channel, &(struct message_reply){request, true, code, TEXT_ABSENT});
}

/* Sends as much of the reply as the channel has room for. Returns true if the call is over. */
static bool send_reply(struct api_call *call)
{
    struct channel *channel = channel_of(call->calls, call->serial);
    struct output_buffer *output = &call->output;
    if (!channel || output->lines.failed || clock_monotonic_ms() > call->deadline_ms) {
        refuse(channel, call->request, ERROR_OUTCOME_UNKNOWN);
        return true;
    }
    if (call->rest.bytes || call->replies.count > 0)
        return false;
    struct message_reply message = {
        .request = call->request,
        .code = call->api.command.bytes ? call->replies.last_code : ERROR_NONE,
    };
    while (!message.is_last && channel_queued_bytes(channel) < PIECE_BYTES) {
        message.piece = text_skip(buffer_text(&output->lines), output->sent);
        message.is_last = message.piece.length <= PIECE_BYTES;
        message.piece.length = min_u64(message.piece.length, PIECE_BYTES);
        message_send_reply(channel, &message);
        output->sent += message.piece.length;
    }
    return message.is_last;
}

/* Starts commands until one must wait, and returns true, or until the slice is over. */
static bool start_commands(struct sliced_job *job, struct slice slice)
{
    struct api_call *call = container_of(job, struct api_call, job);
    do {
        if (!call_can_continue(call))
            break;
        call_start_next(call);
    } while (!slice_is_over(slice));
    if (call->calls->scratch.capacity > KEPT_SCRATCH_BYTES)
        buffer_free(&call->calls->scratch);
    return !call_can_continue(call);
}

/* Frees the call if it is over, and otherwise makes sure that something will continue it. */
static void finish_or_wait(void *owner, struct sliced_job *job)
{
    struct api_calls *calls = owner;
    struct api_call *call = container_of(job, struct api_call, job);
    if (send_reply(call)) {
        job_free(job);
    } else if (call->replies.count > 0 && !call->running.job) {
        list_remove(&call->waiting_node);
    } else if (list_is_empty(&call->waiting_node)) {
        /* A call with a running job waits here too, so that the job stops at the deadline. */
        list_append(&calls->waiting, &call->waiting_node);
        if (!evtimer_pending(calls->retry, NULL))
            schedule_retry(calls, RETRY_MS);
    }
}

static void advance(struct api_call *call)
{
    bool is_batch = !call->api.command.bytes;
    if (!list_is_empty(&call->job.node))
        return;
    if (is_batch && call_can_continue(call)) {
        job_start(&call->job, finish_or_wait, call->calls);
        return;
    }
    start_commands(&call->job, slice_begin());
    finish_or_wait(call->calls, &call->job);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    advance(context);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct api_calls *calls = context;
    list_for_each (node, &calls->waiting)
        advance(container_of(node, struct api_call, waiting_node));
    schedule_retry(calls, RETRY_MS);
}

static struct text keep_text(char **space, struct text text)
{
    struct text copy = text_copy(*space, text);
    *space += text.length;
    return copy;
}

static struct api_call *call_new(struct api_calls *calls, const struct api_request *api)
{
    struct error ignored;
    struct api_call *call =
        job_new(calls->admin,
                sizeof *call + api->command.length + api->token.length + api->answer.length +
                    api->idempotency_key.length + api->peer.length + api->body.length,
                &ignored);
    if (!call)
        return NULL;
    char *space = call->texts;
    call->api = *api;
    call->api.command = keep_text(&space, api->command);
    call->api.token = keep_text(&space, api->token);
    call->api.answer = keep_text(&space, api->answer);
    call->api.idempotency_key = keep_text(&space, api->idempotency_key);
    call->api.peer = keep_text(&space, api->peer);
    call->rest = call->api.body = keep_text(&space, api->body);
    call->job.step = start_commands;
    call->job.release = release;
    call->calls = calls;
    call->wake = evtimer_new(calls->admin->base, on_wake, call);
    reply_queue_init(&call->replies, &call->output, call->wake);
    list_init(&call->waiting_node);
    list_append(&calls->all, &call->node);
    calls->count++;
    calls->body_bytes += api->body.length;
    if (call->wake)
        return call;
    job_free(&call->job);
    return NULL;
}

void api_calls_add(struct api_calls *calls, uint64_t serial, const struct message_command *message)
{
    size_t bytes = message->api.body.length;
    bool is_anonymous =
        !message->api.token.bytes && !message->api.answer.bytes && !message->api.open_publish;
    bool has_room = calls->count < (is_anonymous ? MAX_CALLS_FOR_ANONYMOUS : MAX_CALLS) &&
                    (bytes <= SMALL_BODY_BYTES || calls->body_bytes + bytes <= MAX_BODY_BYTES);
    uint64_t now_ms = clock_monotonic_ms();
    struct api_call *call =
        has_room && now_ms < message->deadline_ms ? call_new(calls, &message->api) : NULL;
    if (!call) {
        refuse(channel_of(calls, serial), message->request, ERROR_UNAVAILABLE);
        return;
    }
    call->serial = serial;
    call->request = message->request;
    call->deadline_ms = message->deadline_ms;
    /* Keep the last quarter of the time for the commands that are running, and for the reply. */
    call->last_start_ms = message->deadline_ms - (message->deadline_ms - now_ms) / 4;
    advance(call);
}

bool api_calls_are_idle(const struct api_calls *calls)
{
    return calls->count == 0;
}

void api_calls_configure(struct api_calls *calls)
{
    token_verifier_free(&calls->verifier);
    calls->has_keys = false;
}

struct api_calls *api_calls_new(struct admin *admin)
{
    struct api_calls *calls = calloc(1, sizeof *calls);
    if (!calls)
        return NULL;
    calls->admin = admin;
    list_init(&calls->all);
    list_init(&calls->waiting);
    calls->retry = evtimer_new(admin->base, on_retry, calls);
    if (calls->retry && token_verifier_init(&calls->verifier))
        return calls;
    api_calls_free(calls);
    return NULL;
}

void api_calls_free(struct api_calls *calls)
{
    if (!calls)
        return;
    list_for_each (node, &calls->all)
        job_free(&container_of(node, struct api_call, node)->job);
    if (calls->retry)
        event_free(calls->retry);
    token_verifier_free(&calls->verifier);
    buffer_free(&calls->scratch);
    free(calls);
}
