/* GET /.well-known/mercure: subscribes, and answers with a stream of updates.
 *
 * The head says whether the client's cursor is known, so the handler may have to wait for the disk,
 * or for this node to catch up with its cluster. It then handles the request again. */
#include "worker/api/mercure/access.h"
#include "worker/api/mercure/cursor.h"
#include "worker/api/mercure/encoder.h"
#include "worker/api/mercure/hub.h"
#include "worker/api/mercure/members.h"
#include "worker/api/router.h"
#include "worker/http/waiting.h"

#include <stdlib.h>

/* One attempt to answer a request. */
struct attempt {
    struct exchange *exchange;
    const struct request *request;
    struct mercure_selectors selectors;
    struct mercure_token *token;
    struct subscriber subscriber;
    struct text resumed_from; /* for the response's header; absent without a cursor */
    char cursor[EVENT_ID_BYTES];
};

static bool check(struct attempt *attempt, struct mercure_refusal *refusal)
{
    struct worker *worker = attempt->exchange->worker;
    struct mercure_access access;
    refusal->challenge = CHALLENGE_NONE;
    const struct mercure_hub *hub = mercure_hub_of(worker, &refusal->error);
    if (!hub)
        return false;
    if (!mercure_check_access(attempt->exchange, attempt->request, GRANT_SUBSCRIBE,
                              attempt->selectors.version, &access, refusal)) {
        /* An error status would stop an EventSource for good. */
        attempt->subscriber.must_retry = refusal->error.code == ERROR_UNAVAILABLE;
        if (!attempt->subscriber.must_retry)
            return false;
    } else if (!access.token && !worker->config->mercure.anonymous) {
        return mercure_refuse_no_token(
            refusal, "subscribing needs a token, since mercure.anonymous is false");
    }
    attempt->token = access.token;
    return mercure_selectors_compile(&attempt->selectors, buffer_text(&hub->base), &refusal->error);
}

/* A browser reconnects with its original URL, so the header is newer than the parameter. */
static struct text find_cursor(const struct attempt *attempt)
{
    const struct repeated_header *headers = &attempt->request->last_event_ids;
    for (size_t i = 0; i < headers->count; i++)
        if (headers->values[i].length > 0)
            return headers->values[i];
    return attempt->selectors.cursor;
}

/* Sets where the stream starts. Returns false if that is not known yet; *searched then says how far
 * the search has got. */
static bool find_start(struct attempt *attempt, uint64_t *searched)
{
    struct log_tail *log_tail = attempt->exchange->worker->log_tail;
    struct subscribe_options *options = &attempt->subscriber.options;
    struct text id = find_cursor(attempt);
    if (id.length == 0)
        return true;
    attempt->resumed_from = TEXT(MERCURE_EARLIEST);
    if (text_equals(id, TEXT(MERCURE_EARLIEST))) {
        options->replay = REPLAY_ALL;
        return true;
    }
    /* Ask this before the search, so that nothing can arrive between the two. */
    bool is_final = !exchange_may_be_behind(attempt->exchange);
    enum id_search result = mercure_find_id(log_tail, id, searched);
    if (result == ID_FOUND) {
        attempt->resumed_from = id;
        options->cursor =
            (struct text){attempt->cursor, log_reader_format_id(log_tail_reader(log_tail),
                                                                *searched, attempt->cursor)};
    }
    return result == ID_FOUND || (result == ID_UNKNOWN && is_final);
}

/* The exchange's state is how far the search has got. Returns false if it may not wait any longer.
 */
static bool wait_for_start(struct attempt *attempt, uint64_t searched)
{
    struct exchange *exchange = attempt->exchange;
    uint64_t *state = malloc(sizeof *state);
    if (!state || !exchange_retry_soon(exchange, attempt->request)) {
        free(state);
        return false;
    }
    *state = searched;
    exchange->state = state;
    return true;
}

static void start_head(const struct attempt *attempt, struct response *head)
{
    response_start(head, 200, &attempt->exchange->cors);
    response_add_header(head, TEXT("Content-Type"), TEXT("text/event-stream"));
    response_add_header(head, TEXT("Cache-Control"), TEXT("private, no-store"));
    response_add_header(head, TEXT("X-Accel-Buffering"), TEXT("no"));
    if (attempt->exchange->cors.origin.bytes)
        response_add_header(head, TEXT("Access-Control-Expose-Headers"),
                            TEXT("Link, Last-Event-ID, Mercure-Last-Event-ID"));
    if (attempt->resumed_from.bytes && !attempt->subscriber.must_retry)
        response_add_header(head,
                            attempt->selectors.version == MERCURE_1 ? TEXT("Mercure-Last-Event-ID")
                                                                    : TEXT("Last-Event-ID"),
                            attempt->resumed_from);
}

static void open_stream(struct attempt *attempt)
{
    struct exchange *exchange = attempt->exchange;
    const struct config *config = exchange->worker->config;
    struct subscriber *subscriber = &attempt->subscriber;
    struct subscribe_options *options = &subscriber->options;
    struct mercure_members members;
    subscriber->must_retry |=
        !mercure_members_make(&members, config, &attempt->selectors, attempt->token);
    options->selectors = attempt->selectors.texts;
    options->selector_count = attempt->selectors.count;
    options->patterns = attempt->selectors.patterns;
    options->members = members.all;
    options->member_count = members.count;
    options->encoder = &mercure_encoder;
    options->grants = mercure_read_grants(attempt->token);
    subscriber->relies_on_anonymous = !attempt->token;
    if (attempt->token) {
        subscriber->subject = attempt->token->claims->subject;
        subscriber->expires_ms = attempt->token->expires ? attempt->token->claims->expires_ms : 0;
    }
    struct response head;
    start_head(attempt, &head);
    exchange_open_stream(exchange, &head, subscriber);
    mercure_members_free(&members);
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    uint64_t searched = exchange->state ? *(uint64_t *)exchange->state : 0;
    free(exchange->state);
    exchange->state = NULL;

    /* Field by field, so that each request does not clear the arrays of selectors. */
    struct attempt attempt;
    attempt.exchange = exchange;
    attempt.request = request;
    attempt.subscriber = (struct subscriber){0};
    attempt.resumed_from = TEXT_ABSENT;
    mercure_selectors_read(&attempt.selectors, request->query);
    struct mercure_refusal refusal;
    if (!check(&attempt, &refusal)) {
        exchange_note_topics(exchange, attempt.selectors.texts, attempt.selectors.count);
        mercure_respond_refusal(exchange, &refusal);
    } else if (attempt.subscriber.must_retry || find_start(&attempt, &searched)) {
        open_stream(&attempt);
    } else if (!wait_for_start(&attempt, searched)) {
        attempt.subscriber.must_retry = true;
        open_stream(&attempt);
    }
    mercure_selectors_free(&attempt.selectors);
}

static void on_abort(struct exchange *exchange)
{
    free(exchange->state);
}

const struct handler mercure_subscribe_handler = {
    .match = mercure_match_path,
    .methods = "GET, HEAD",
    .head = on_head,
    .abort = on_abort,
    .find_token = mercure_find_token,
    .opens_streams = true,
};
