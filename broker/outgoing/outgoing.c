/* Supervises the outgoing process, and matches its responses to their calls. */
#include "broker/outgoing/outgoing.h"

#include "base/os/degradation.h"
#include "base/os/loop.h"
#include "base/util/list.h"
#include "broker/workers/child_process.h"
#include "shm/ipc/outgoing_messages.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process that misses this many heartbeats in a row is killed. */
#define MAX_MISSED_HEARTBEATS 5

struct outgoing_call {
    struct list link;
    uint64_t number;
    enum endpoint_kind kind;
    outgoing_done *done; /* NULL once it is cancelled */
    void *context;
};

struct outgoing {
    struct event_base *base;
    const struct config *config;
    struct event *tick; /* pending while an endpoint is configured or the process exists */

    pid_t pid;               /* 0 once it has been reaped */
    struct channel *channel; /* NULL unless it takes requests */
    unsigned missed_heartbeats;
    bool is_retired; /* it was told to exit, so its exit is no failure */

    struct list calls;
    size_t call_counts[ENDPOINT_KIND_COUNT];
    uint64_t last_number;
};

static void finish(struct outgoing *outgoing, struct outgoing_call *call,
                   const struct outgoing_response *response)
{
    list_remove(&call->link);
    outgoing->call_counts[call->kind]--;
    if (call->done)
        call->done(call->context, response);
    free(call);
}

/* The process exits when its channel closes. */
static void disconnect(struct outgoing *outgoing)
{
    static const struct outgoing_response lost = {.failure = "the outgoing process has stopped"};
    channel_free(outgoing->channel);
    outgoing->channel = NULL;
    for (struct list *link; (link = list_take(&outgoing->calls));)
        finish(outgoing, container_of(link, struct outgoing_call, link), &lost);
}

static bool handle_response(struct outgoing *outgoing, struct text body)
{
    struct message_response message;
    if (!message_decode_response(body, &message))
        return false;
    char failure[300];
    struct outgoing_response response = {(int)message.status, failure, TEXT("")};
    if (message.status == 0) {
        (void)snprintf(failure, sizeof failure, "%.*s", TEXT_FORMAT(message.body));
    } else {
        (void)snprintf(failure, sizeof failure, "it answered %d%s", response.status,
                       response.status / 100 == 3 ? ", and redirects are not followed" : "");
        response.body = message.body;
    }
    list_for_each (node, &outgoing->calls) {
        struct outgoing_call *call = container_of(node, struct outgoing_call, link);
        if (call->number == message.call) {
            finish(outgoing, call, &response);
            return true;
        }
    }
    return false;
}

static bool on_message(void *context, uint8_t type, struct text body)
{
    struct outgoing *outgoing = context;
    outgoing->missed_heartbeats = 0;
    if (type == OUTGOING_RESPONSE)
        return handle_response(outgoing, body);
    outgoing->is_retired |= type == OUTGOING_WANTS_RESTART;
    return type == OUTGOING_HEARTBEAT || type == OUTGOING_WANTS_RESTART;
}

static void on_broken(void *context, const char *cause)
{
    logging_debug("the channel to the outgoing process broke: %s", cause);
    disconnect(context);
}

static void send_settings(struct outgoing *outgoing)
{
    const struct config *config = outgoing->config;
    const struct message_settings settings = {
        .log_level = (uint8_t)config->log.level,
        .log_json = config->log.json,
        .timeout_ms = config->outgoing.timeout_ms,
        .authorities = config->outgoing.ca.path ? config->outgoing.ca.content : TEXT_ABSENT,
    };
    message_send_settings(outgoing->channel, &settings);
}

/* Returns false, with errno set, on failure. */
static bool start_process(struct outgoing *outgoing)
{
    static const struct channel_handlers handlers = {on_message, on_broken};
    struct channel_side ours, theirs;
    if (!channel_sides_open(&ours, &theirs))
        return false;
    static const char *const variables[] = {
        "https_proxy=", "HTTPS_PROXY=", "no_proxy=", "NO_PROXY=", NULL};
    outgoing->channel = channel_new(outgoing->base, ours, &handlers, outgoing);
    pid_t pid = outgoing->channel ? child_process_start(OUTGOING_ARGUMENT, theirs.fds,
                                                        CHANNEL_SIDE_FDS, variables)
                                  : -1;
    channel_side_close(theirs);
    if (pid < 0) {
        disconnect(outgoing);
        return false;
    }
    outgoing->pid = pid;
    outgoing->missed_heartbeats = 0;
    outgoing->is_retired = false;
    send_settings(outgoing);
    logging_debug("started the outgoing process, %d", pid);
    return true;
}

/* Starts or stops the process, as the configuration requires. */
static void reconcile(struct outgoing *outgoing)
{
    bool is_needed = endpoints_are_configured(outgoing->config);
    if (is_needed && !outgoing->pid && !start_process(outgoing))
        degradation_report(DEGRADED_OUTGOING_DIED, "it cannot be started: %m");
    outgoing->is_retired |= !is_needed;
    if (outgoing->is_retired && list_is_empty(&outgoing->calls))
        disconnect(outgoing);
    if (!is_needed && !outgoing->pid)
        event_del(outgoing->tick);
    else if (!evtimer_pending(outgoing->tick, NULL) &&
             !loop_set_timer(outgoing->tick, OUTGOING_HEARTBEAT_MS))
        logging_error("cannot supervise the outgoing process: out of memory");
}

/* Returns false if the process has exited, and then forgets it. The workers' supervisor reaps every
 * child, and may have been first; the exit status is then unknown. */
static bool is_alive(struct outgoing *outgoing)
{
    int status = 0;
    if (!outgoing->pid)
        return false;
    if (waitpid(outgoing->pid, &status, WNOHANG) == 0)
        return true;
    if (WIFSIGNALED(status))
        degradation_report(DEGRADED_OUTGOING_DIED, "process %d died of signal %d", outgoing->pid,
                           WTERMSIG(status));
    else if (WEXITSTATUS(status) != 0 || !outgoing->is_retired)
        degradation_report(DEGRADED_OUTGOING_DIED, "process %d exited with status %d",
                           outgoing->pid, WEXITSTATUS(status));
    outgoing->pid = 0;
    disconnect(outgoing);
    return false;
}

/* A process that has failed is replaced at the next tick, so it starts at most once a second. */
void outgoing_reap(struct outgoing *outgoing)
{
    if (outgoing->pid && !is_alive(outgoing) && outgoing->is_retired)
        reconcile(outgoing);
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct outgoing *outgoing = context;
    if (is_alive(outgoing) && ++outgoing->missed_heartbeats == MAX_MISSED_HEARTBEATS + 1) {
        logging_warning("the outgoing process %d does not respond; killing it", outgoing->pid);
        (void)kill(outgoing->pid, SIGKILL);
    }
    reconcile(outgoing);
}

bool outgoing_has_room(const struct outgoing *outgoing, enum endpoint_kind kind)
{
    return outgoing->call_counts[kind] < endpoint_limits(kind)->calls;
}

struct outgoing_call *outgoing_send(struct outgoing *outgoing,
                                    const struct outgoing_request *request, outgoing_done *done,
                                    void *context, struct error *error)
{
    enum endpoint_kind kind = request->endpoint.kind;
    struct buffer url = {0};
    endpoint_append_url(outgoing->config, &request->endpoint, &url);
    struct outgoing_call *call = NULL;
    if (!outgoing->channel)
        error_set(error, ERROR_UNAVAILABLE, "the outgoing process is not running");
    else if (!outgoing_has_room(outgoing, kind))
        error_set(error, ERROR_UNAVAILABLE, "too many requests are in flight");
    else if (url.length == 0 && !url.failed)
        error_set(error, ERROR_UNAVAILABLE, "its URL is not configured");
    else if (url.failed || !(call = malloc(sizeof *call)))
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
    if (call) {
        *call = (struct outgoing_call){
            .number = ++outgoing->last_number, .kind = kind, .done = done, .context = context};
        list_append(&outgoing->calls, &call->link);
        outgoing->call_counts[kind]++;
        const struct message_request message = {call->number, endpoint_limits(kind)->response_bytes,
                                                buffer_text(&url), request->headers, request->body};
        message_send_request(outgoing->channel, &message);
    }
    buffer_free(&url);
    return call;
}

void outgoing_cancel(struct outgoing_call *call)
{
    if (call)
        call->done = NULL;
}

void outgoing_configure(struct outgoing *outgoing, const struct config *config)
{
    outgoing->config = config;
    if (outgoing->channel)
        send_settings(outgoing);
    reconcile(outgoing);
}

struct outgoing *outgoing_new(struct event_base *base, const struct config *config)
{
    struct outgoing *outgoing = calloc(1, sizeof *outgoing);
    if (!outgoing || !(outgoing->tick = evtimer_new(base, on_tick, outgoing))) {
        free(outgoing);
        return NULL;
    }
    outgoing->base = base;
    list_init(&outgoing->calls);
    outgoing_configure(outgoing, config);
    return outgoing;
}

void outgoing_free(struct outgoing *outgoing)
{
    if (!outgoing)
        return;
    list_for_each (node, &outgoing->calls)
        outgoing_cancel(container_of(node, struct outgoing_call, link));
    if (is_alive(outgoing) && kill(outgoing->pid, SIGKILL) == 0)
        (void)waitpid(outgoing->pid, NULL, 0);
    disconnect(outgoing);
    event_free(outgoing->tick);
    free(outgoing);
}
