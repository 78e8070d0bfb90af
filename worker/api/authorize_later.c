/* A wait sends ASK to the master, and ends at its ANSWER, at its timer, or when the client leaves.
 */
#include "worker/api/authorize_later.h"

#include "base/os/loop.h"
#include "worker/api/identify.h"
#include "worker/http/exchange.h"

#include <stdlib.h>

/* A wait that starts beyond this much memory asks nothing, and ends in the next turn of the loop.
 */
#define MAX_WAITING_BYTES (8u << 20)
/* What a wait costs apart from its request's texts: its structs, its timer and its exchange. */
#define WAIT_OVERHEAD_BYTES 1024
/* The master may make two requests in turn, or queue a question before it makes one. */
#define TIMEOUTS_PER_WAIT 2
#define DEADLINE_SLACK_MS 1000

struct auth_waits {
    struct hash_table by_request; /* a request's number is its hash */
    uint64_t last_request;
    size_t bytes;
};

struct wait {
    struct hash_node node;
    struct exchange *exchange;
    struct event *timer;
    size_t bytes;
    bool is_for_keys;
};

static void free_wait(void *context)
{
    struct wait *wait = context;
    struct auth_waits *waits = wait->exchange->worker->auth_waits;
    hash_table_remove(&waits->by_request, &wait->node);
    waits->bytes -= wait->bytes;
    if (wait->timer)
        event_free(wait->timer);
    free(wait);
}

static struct auth_answer *copy_answer(const struct message_answer *message)
{
    struct auth_answer *answer = malloc(sizeof *answer + message->text.length);
    if (answer) {
        answer->code = message->code;
        answer->issued_us = message->issued_us;
        answer->text = text_copy(answer->bytes, message->text);
    }
    return answer;
}

static void end_wait(struct wait *wait, const struct message_answer *message)
{
    struct exchange *exchange = wait->exchange;
    if (!wait->is_for_keys && !(exchange->auth_answer = copy_answer(message))) {
        exchange_fail(exchange, &(struct error){ERROR_UNAVAILABLE, "out of memory"});
        return;
    }
    free_wait(wait);
    exchange_resume(exchange);
}

static void on_deadline(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct message_answer late = {
        .code = ERROR_UNAVAILABLE, .text = TEXT("auth.authorize_url gave no answer; try again")};
    end_wait(context, &late);
}

void auth_waits_handle_answer(struct worker *worker, const struct message_answer *message)
{
    struct hash_node *node = hash_table_first(&worker->auth_waits->by_request, message->request);
    if (node)
        end_wait(container_of(node, struct wait, node), message);
}

/* Returns false if memory runs out. */
static bool start_wait(struct exchange *exchange, const struct request *request,
                       struct message_ask ask)
{
    struct worker *worker = exchange->worker;
    struct auth_waits *waits = worker->auth_waits;
    ask.request = ++waits->last_request;
    struct wait *wait = malloc(sizeof *wait);
    if (!wait)
        return false;
    *wait = (struct wait){
        .exchange = exchange,
        .bytes = WAIT_OVERHEAD_BYTES + 2 * (request->target.length + request->header_lines.length) +
                 2 * ask.body.length,
        .is_for_keys = ask.issuer.bytes != NULL,
    };
    if (!hash_table_insert(&waits->by_request, &wait->node, ask.request)) {
        free(wait);
        return false;
    }
    bool can_ask = worker->channel && waits->bytes < MAX_WAITING_BYTES &&
                   channel_queued_bytes(worker->channel) < CHANNEL_MAX_QUEUE_BYTES / 2;
    waits->bytes += wait->bytes;
    uint64_t limit_ms = TIMEOUTS_PER_WAIT * worker->config->outgoing.timeout_ms + DEADLINE_SLACK_MS;
    wait->timer = evtimer_new(worker->base, on_deadline, wait);
    if (!wait->timer || !loop_set_timer(wait->timer, can_ask ? limit_ms : 0) ||
        !exchange_suspend(exchange, request, (struct callback){free_wait, wait})) {
        free_wait(wait);
        return false;
    }
    if (can_ask)
        message_send_ask(worker->channel, &ask);
    return true;
}

bool auth_wait_for_keys(struct exchange *exchange, const struct request *request)
{
    if (exchange->worker->config->auth.issuer_count == 0)
        return false;
    struct auth *auth = exchange->worker->auth;
    struct form form;
    struct text token = identify_token(exchange, request, &form);
    const struct config_issuer *issuer =
        token.length > 0 ? token_verifier_find_issuer_lacking_key(&auth->verifier, token) : NULL;
    form_free(&form);
    return issuer &&
           start_wait(exchange, request, (struct message_ask){.issuer = text_from(issuer->issuer)});
}

bool auth_can_ask_application(const struct exchange *exchange, const struct request *request,
                              struct text from_query)
{
    const struct worker *worker = exchange->worker;
    if (!worker->config->auth.authorize_url || exchange->auth_answer)
        return false;
    struct text bearer = request_bearer(request);
    if (bearer.length > 0)
        return !jwt_is_token(bearer);
    return auth_find_token(worker->auth, request, from_query, clock_wall_ms()).length == 0;
}

bool auth_ask_application(struct exchange *exchange, const struct request *request,
                          const struct text *topics, size_t topic_count)
{
    struct buffer body = {0}, cookie = {0};
    buffer_append_text(&body, TEXT("{\"topics\":["));
    for (size_t i = 0; i < topic_count; i++) {
        buffer_append_text(&body, i > 0 ? TEXT(",") : TEXT(""));
        buffer_append_json(&body, topics[i]);
    }
    buffer_append_text(&body, TEXT("],\"address\":"));
    struct text address = exchange_client_address(exchange);
    if (address.bytes)
        buffer_append_json(&body, address);
    else
        buffer_append_text(&body, TEXT("null"));
    buffer_append_text(&body, TEXT("}"));
    for (size_t i = 0; i < request->cookies.count; i++)
        buffer_printf(&cookie, "%s%.*s", i > 0 ? "; " : "",
                      TEXT_FORMAT(request->cookies.values[i]));

    const struct message_ask ask = {.cookie = buffer_text(&cookie),
                                    .authorization = request->authorization,
                                    .body = buffer_text(&body)};
    bool is_waiting = !body.failed && !cookie.failed && start_wait(exchange, request, ask);
    buffer_free(&body);
    buffer_free(&cookie);
    return is_waiting;
}

bool auth_waits_start(struct worker *worker)
{
    worker->auth_waits = calloc(1, sizeof *worker->auth_waits);
    return worker->auth_waits != NULL;
}

void auth_waits_stop(struct worker *worker)
{
    if (worker->auth_waits)
        hash_table_free(&worker->auth_waits->by_request, NULL);
    free(worker->auth_waits);
}
