/* A relay has one batch at the master at a time. The first makes the topics known. Events that
 * arrive meanwhile gather in `pending` and are the next batch, and the body is paused while too
 * many have gathered. The last batch finishes or abandons the topics, and then the request is
 * answered.
 *
 * A relay outlives a client that disconnects, until the events that it had sent are stored.
 *
 * A timer looks for the reasons to stop that no batch would reveal while the body is silent. */
#include "worker/api/events/relay.h"

#include "base/os/loop.h"
#include "shm/ipc/relay_batch.h"
#include "worker/api/events/check.h"
#include "worker/api/events/publish_warnings.h"
#include "worker/api/publish_to_master.h"
#include "worker/history/log_tail.h"

#include <inttypes.h>
#include <stdlib.h>

#define PAUSE_BYTES ((size_t)32 << 10)
#define KEPT_PENDING_BYTES 4096
#define CHECK_INTERVAL_MS 100
#define AUTHORIZE_INTERVAL_MS 1000
/* How long after limits.idle_timeout the master abandons a topic whose worker has not. */
#define TIMER_MARGIN_MS 2000

struct stored_id {
    char bytes[EVENT_ID_BYTES];
    size_t length;
};

struct relay {
    struct worker *worker;
    struct exchange *exchange;      /* NULL once the client has gone */
    struct packed_request *request; /* a copy, for checking the token again */
    struct buffer publication;      /* encoded; what all the events have in common */
    struct buffer until, warnings;
    bool is_final, has_key;
    /* With final=1, the topics get this finish_after in case the worker or the node dies. */
    uint64_t timer_ms;
    bool timer_is_ours; /* the request gave no finish_after, so any input restarts the timer */

    struct sse_parser parser;
    struct buffer pending;
    size_t held_bytes; /* see master_publishes_hold */
    struct event *flush, *check;
    uint64_t last_input_ms, last_batch_ms, authorized_ms;

    struct master_publish *batch; /* the one that is at the master, or NULL */
    enum relay_step batch_step;
    enum relay_step next_step;
    bool is_open;     /* the topics were made known */
    bool is_repeated; /* the topics were already finished, and a key may show that all is stored */
    bool is_closing;  /* no more of the body is wanted */
    struct stored_id opening_id, last_id;
    uint64_t stored;
    struct error error; /* the answer, unless its code is ERROR_NONE */
};

static struct text id_text(const struct stored_id *id)
{
    return (struct text){id->bytes, id->length};
}

static void keep_id(struct stored_id *to, struct text id)
{
    to->length = id.length <= sizeof to->bytes ? text_copy(to->bytes, id).length : 0;
}

static void free_relay(struct relay *relay)
{
    master_publishes_hold(relay->worker, &relay->held_bytes, 0, &relay->error);
    if (relay->flush)
        event_free(relay->flush);
    if (relay->check)
        event_free(relay->check);
    sse_parser_free(&relay->parser);
    buffer_free(&relay->pending);
    buffer_free(&relay->publication);
    buffer_free(&relay->until);
    buffer_free(&relay->warnings);
    free(relay->request);
    free(relay);
}

static void build_response(const struct relay *relay, struct response *out)
{
    const struct cors_grant *cors = &relay->exchange->cors;
    if (relay->error.code != ERROR_NONE) {
        struct error error = relay->error;
        error_set(&error, error.code, "%.440s (events stored: %" PRIu64 ")", relay->error.message,
                  relay->stored);
        response_error(out, &error, cors);
        /* Reopen the object, to add the count. */
        out->body.length -= out->body.failed ? 0 : strlen("}\n");
    } else {
        response_start_json(out, 200, cors);
        buffer_append_text(&out->body, TEXT("{\"id\":"));
        if (relay->stored > 0)
            buffer_append_json(&out->body, id_text(&relay->last_id));
        else
            buffer_append_text(&out->body, TEXT("null"));
    }
    buffer_printf(&out->body, ",\"events\":%" PRIu64, relay->stored);
    if (relay->warnings.length > 0 && !relay->warnings.failed)
        buffer_printf(&out->body, ",\"warnings\":[%.*s]",
                      TEXT_FORMAT(buffer_text(&relay->warnings)));
    buffer_append_text(&out->body, TEXT("}\n"));
}

static void answer(struct relay *relay)
{
    if (relay->exchange) {
        struct response response;
        build_response(relay, &response);
        exchange_respond(relay->exchange, &response);
    }
    free_relay(relay);
}

/* Stops reading the body. The events that are pending are still published. */
static void fail(struct relay *relay, const struct error *error)
{
    /* The client is told to try again, and with a key it can go on where it stopped. */
    int status = error_code_status(error->code);
    bool may_resume = relay->has_key && (status == 503 || status == 429);
    relay->error = *error;
    relay->is_closing = true;
    relay->next_step = relay->is_final && !may_resume ? RELAY_ABANDON : RELAY_CONTINUE;
}

static void fail_with(struct relay *relay, enum error_code code, const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    fail(relay, &error);
}

static void advance(struct relay *relay);

static void on_batch_done(void *owner, const struct error *error, struct text id)
{
    struct relay *relay = owner;
    uint64_t stored = master_publish_stored(relay->batch);
    enum relay_step step = relay->batch_step;
    relay->batch = NULL;
    relay->stored += stored;
    if (step == RELAY_OPEN && error && error->code == ERROR_TOPIC_FINISHED && relay->has_key) {
        relay->is_repeated = true;
    } else if (error) {
        buffer_free(&relay->pending);
        fail(relay, error);
        if (step == RELAY_OPEN || step == RELAY_ABANDON)
            relay->next_step = RELAY_CONTINUE;
    } else if (step == RELAY_OPEN) {
        relay->is_open = true;
        keep_id(&relay->opening_id, id);
    } else if (stored > 0) {
        keep_id(&relay->last_id, id);
    }
    advance(relay);
}

/* May answer, and free the relay. */
static void send_batch(struct relay *relay, enum relay_step step)
{
    const struct relay_batch batch = {
        .publication = buffer_text(&relay->publication),
        .first_number = relay->stored + 1,
        .timer_ms = relay->timer_ms,
        .step = step,
        .events = buffer_text(&relay->pending),
    };
    relay->batch = master_relay_begin(relay->worker, &batch, on_batch_done, relay);
    if (!relay->batch) {
        fail_with(relay, ERROR_UNAVAILABLE, "out of memory");
        answer(relay);
        return;
    }
    if (relay->pending.capacity > KEPT_PENDING_BYTES)
        buffer_free(&relay->pending);
    buffer_clear(&relay->pending);
    master_publishes_hold(relay->worker, &relay->held_bytes,
                          min_u64(relay->held_bytes, relay->parser.data.capacity), &relay->error);
    relay->batch_step = step;
    relay->next_step = RELAY_CONTINUE;
    relay->last_batch_ms = clock_monotonic_ms();
    if (relay->exchange && relay->exchange->paused && !relay->is_closing) {
        relay->last_input_ms = relay->last_batch_ms;
        exchange_pause_body(relay->exchange, false);
    }
    master_publish_submit(relay->batch);
}

/* Fails the relay if someone else has ended or deleted one of its topics. */
static void check_topics(struct relay *relay)
{
    struct text topics[SELECTORS_MAX];
    struct publication publication;
    if (!publication_decode(buffer_text(&relay->publication), &publication, topics))
        return;
    for (size_t i = 0; i < publication.topic_count; i++) {
        enum topic_fate fate =
            log_tail_topic_fate(relay->worker->log_tail, topics[i], id_text(&relay->opening_id));
        if (fate == FATE_OPEN || (fate == FATE_FINISHED && relay->is_repeated))
            continue;
        buffer_free(&relay->pending);
        if (fate == FATE_DELETED)
            fail_with(relay, ERROR_TOPIC_DELETED, "the topic was deleted");
        else
            fail_with(relay, ERROR_TOPIC_FINISHED,
                      fate == FATE_FINISHED ? "the topic was finished" : "the topic was abandoned");
        /* The name may already belong to a new answer, but the other topics have lost theirs. */
        if (publication.topic_count == 1)
            relay->next_step = RELAY_CONTINUE;
        return;
    }
}

/* Takes the next step, unless a batch is at the master. May answer, and free the relay. */
static void advance(struct relay *relay)
{
    if (relay->batch)
        return;
    if (relay->is_repeated) {
        check_topics(relay);
        relay->next_step = RELAY_CONTINUE;
    }
    if (relay->pending.length > 0 || relay->next_step != RELAY_CONTINUE)
        send_batch(relay, relay->next_step);
    else if (relay->is_closing)
        answer(relay);
}

static void on_flush(evutil_socket_t fd, short what, void *relay)
{
    (void)fd, (void)what;
    advance(relay);
}

/* `event` is used only if `result` is SSE_PARSE_EVENT, and `error` only if it is a failure. */
static void take_event(struct relay *relay, enum sse_parse result, const struct sse_event *event,
                       struct error *error)
{
    if (result == SSE_PARSE_MORE)
        return;
    if (result == SSE_PARSE_EVENT &&
        publication_check_event(event->name, event->data, relay->parser.max_data_bytes, error)) {
        relay_batch_append_event(&relay->pending, event);
        if (relay->pending.failed) {
            buffer_free(&relay->pending);
            fail_with(relay, ERROR_UNAVAILABLE, "out of memory");
        }
        return;
    }
    struct error numbered;
    error_set(&numbered, error->code, "event %" PRIu64 ": %.400s",
              relay->parser.count + (result == SSE_PARSE_FAILED), error->message);
    fail(relay, &numbered);
}

static void on_body(struct exchange *exchange, struct text piece)
{
    struct relay *relay = exchange->state;
    struct error error;
    relay->last_input_ms = clock_monotonic_ms();
    for (enum sse_parse result = SSE_PARSE_EVENT; result != SSE_PARSE_MORE && !relay->is_closing;) {
        struct sse_event event;
        result = sse_parser_next(&relay->parser, &piece, &event, &error);
        take_event(relay, result, &event, &error);
    }
    if (!relay->is_closing &&
        !master_publishes_hold(relay->worker, &relay->held_bytes,
                               relay->parser.data.length + relay->pending.length, &error))
        fail(relay, &error);
    if (relay->pending.length >= PAUSE_BYTES)
        exchange_pause_body(exchange, true);
    /* One read may hold many pieces. The flush runs after all of them, so they share a batch. */
    event_active(relay->flush, EV_TIMEOUT, 0);
}

static void on_end(struct exchange *exchange)
{
    struct relay *relay = exchange->state;
    struct sse_event event;
    struct error error;
    if (!relay->is_closing)
        take_event(relay, sse_parser_last(&relay->parser, &event, &error), &event, &error);
    if (!relay->is_closing && !sse_parser_check_complete(&relay->parser, relay->is_final, &error))
        fail(relay, &error);
    if (!relay->is_closing) {
        relay->is_closing = true;
        relay->next_step = relay->is_final ? RELAY_FINISH : RELAY_CONTINUE;
    }
    advance(relay);
}

static void on_abort(struct exchange *exchange)
{
    struct relay *relay = exchange->state;
    relay->exchange = NULL;
    if (!relay->is_closing)
        fail_with(relay, relay->worker->draining ? ERROR_UNAVAILABLE : ERROR_BAD_REQUEST,
                  "the body was cut off");
    advance(relay);
}

/* A body can last far longer than its token, and than a revocation should take. */
static void check_token(struct relay *relay)
{
    struct request request;
    request_unpack(relay->request, &request);
    const struct events_check check = events_check_for(relay->exchange, &request);
    struct events_query query;
    struct publication publication;
    struct response refusal;
    if (!events_check_publish(&check, &query, &publication, &refusal)) {
        fail_with(relay, refusal.status == 403 ? ERROR_FORBIDDEN : ERROR_UNAUTHORIZED,
                  "the request is no longer allowed: its token may have expired or been revoked");
        buffer_free(&refusal.body);
    }
    events_query_free(&query);
}

/* The checks of all relays fall on the same moments, so that they share the worker's wake-ups. */
static bool schedule_check(struct relay *relay, uint64_t now_ms)
{
    return loop_set_timer(relay->check, CHECK_INTERVAL_MS - now_ms % CHECK_INTERVAL_MS);
}

static void on_check(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct relay *relay = context;
    if (relay->is_closing)
        return;
    uint64_t now_ms = clock_monotonic_ms();
    uint64_t idle_ms = relay->worker->config->limits.idle_timeout_ms;
    if (!schedule_check(relay, now_ms)) {
        fail_with(relay, ERROR_UNAVAILABLE, "out of memory");
    } else if (relay->worker->draining) {
        fail_with(relay, ERROR_UNAVAILABLE, "the broker is stopping");
    } else if (!relay->exchange->paused && now_ms - relay->last_input_ms >= idle_ms) {
        fail_with(relay, ERROR_TIMEOUT, "the body was silent for limits.idle_timeout");
    } else if (now_ms - relay->authorized_ms >= AUTHORIZE_INTERVAL_MS) {
        relay->authorized_ms = now_ms;
        check_token(relay);
    }
    if (relay->is_open && !relay->is_closing)
        check_topics(relay);
    /* Input that holds no event, such as a provider's comments, must keep the topics open too. */
    if (!relay->is_closing && relay->timer_is_ours && relay->last_input_ms > relay->last_batch_ms &&
        now_ms - relay->last_batch_ms >= relay->timer_ms / 4)
        relay->next_step = RELAY_TOUCH;
    advance(relay);
}

static bool set_up(struct relay *relay, const struct request *request,
                   const struct events_query *query, const struct publication *publication)
{
    const struct config *config = relay->worker->config;
    relay->is_final = publication->final;
    relay->has_key = publication->key.bytes != NULL;
    relay->timer_is_ours = publication->final && publication->finish_after_ms == 0;
    relay->timer_ms = relay->timer_is_ours ? config->limits.idle_timeout_ms + TIMER_MARGIN_MS
                                           : publication->finish_after_ms;
    struct publication common = *publication;
    common.final = false;
    publication_encode(&common, &relay->publication);
    publish_warnings_append(request, publication, &relay->warnings);
    buffer_append_text(&relay->until, query->until);
    relay->parser = (struct sse_parser){.split = query->split,
                                        .max_data_bytes = config->limits.event_bytes,
                                        .until = buffer_text(&relay->until)};
    relay->last_input_ms = relay->authorized_ms = clock_monotonic_ms();
    relay->request = request_pack(request);
    relay->flush = evtimer_new(relay->worker->base, on_flush, relay);
    relay->check = evtimer_new(relay->worker->base, on_check, relay);
    return relay->request && relay->flush && relay->check && !relay->publication.failed &&
           !relay->until.failed && schedule_check(relay, relay->last_input_ms);
}

void relay_begin(struct exchange *exchange, const struct request *request,
                 const struct events_query *query, const struct publication *publication)
{
    static const struct handler handler = {.body = on_body, .end = on_end, .abort = on_abort};
    static const struct error out_of_memory = {.code = ERROR_UNAVAILABLE,
                                               .message = "out of memory"};
    struct relay *relay = malloc(sizeof *relay);
    if (!relay) {
        exchange_respond_error(exchange, &out_of_memory);
        return;
    }
    *relay = (struct relay){.worker = exchange->worker, .exchange = exchange};
    if (!set_up(relay, request, query, publication)) {
        free_relay(relay);
        exchange_respond_error(exchange, &out_of_memory);
        return;
    }
    exchange->handler = &handler;
    exchange->state = relay;
    exchange->max_body_bytes = UINT64_MAX;
    exchange->times_body = true;
    send_batch(relay, RELAY_OPEN);
}
