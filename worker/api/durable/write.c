/* PUT, POST and DELETE on a durable stream. The worker checks the request's form and its token. The
 * master's rules, in broker/rules/durable/, decide everything that depends on the stream. */
#include "worker/api/durable/write.h"

#include "worker/api/authorize_later.h"
#include "worker/api/durable/parse.h"
#include "worker/api/durable/response.h"
#include "worker/api/publish_body.h"
#include "worker/api/router.h"

#include <stdlib.h>

struct state {
    struct publish_body body; /* for DURABLE_CREATE, it keeps the Location */
    enum durable_verb verb;
    uint64_t producer_sequence;
};

struct master_publish *durable_publish_begin(struct worker *worker,
                                             const struct durable_request *request,
                                             struct publication publication,
                                             master_publish_done *done, void *owner)
{
    struct buffer encoded = {0};
    durable_request_encode(request, &encoded);
    publication.kind = request->verb == DURABLE_CREATE || request->verb == DURABLE_APPEND
                           ? PUBLICATION_DURABLE_WRITE
                           : PUBLICATION_DURABLE_UPKEEP;
    publication.durable = buffer_text(&encoded);
    publication.data = TEXT("");
    struct master_publish *publish =
        encoded.failed ? NULL : master_publish_begin(worker, &publication, done, owner);
    buffer_free(&encoded);
    return publish;
}

static void refuse_body(struct exchange *exchange, const struct error *error)
{
    durable_refuse(exchange, error, TEXT_ABSENT);
}

static int success_status(const struct state *state, const struct durable_answer *answer)
{
    bool is_new = answer->flags & ANSWER_IS_NEW;
    if (state->verb == DURABLE_CREATE)
        return is_new ? 201 : 200;
    return is_new && (answer->flags & ANSWER_HAS_SEQUENCE) ? 200 : 204;
}

static void add_details(struct durable_response *response, const struct state *state,
                        const struct durable_answer *answer)
{
    if (answer->type_length > 0)
        response_add_header(&response->http, TEXT("Content-Type"),
                            (struct text){answer->content_type, answer->type_length});
    if (response->http.status == 201 && !state->body.for_answer.failed)
        response_add_header(&response->http, TEXT("Location"),
                            buffer_text(&state->body.for_answer));
    if (answer->flags & ANSWER_HAS_TAIL)
        durable_response_add_offset(response, answer->tail);
    durable_response_add_flag(response, TEXT("Stream-Closed"), answer->flags & ANSWER_IS_CLOSED);
    if (answer->flags & ANSWER_HAS_EPOCH)
        durable_response_add_number(response, TEXT("Producer-Epoch"), answer->epoch);
    if (answer->flags & ANSWER_HAS_SEQUENCE)
        durable_response_add_number(response, TEXT("Producer-Seq"), answer->sequence);
    if (answer->flags & ANSWER_EXPECTS_SEQUENCE) {
        durable_response_add_number(response, TEXT("Producer-Expected-Seq"), answer->sequence);
        durable_response_add_number(response, TEXT("Producer-Received-Seq"),
                                    state->producer_sequence);
    }
}

static void on_answer(void *owner, const struct error *error, struct text encoded)
{
    struct exchange *exchange = owner;
    struct state *state = exchange->state;
    struct durable_answer answer = {0};
    struct error refusal;
    if (!error && !durable_answer_decode(encoded, &answer, &refusal))
        error_set(&refusal, ERROR_OUTCOME_UNKNOWN, "the master's answer is malformed");
    if (!error && refusal.code != ERROR_NONE)
        error = &refusal;
    struct durable_response response;
    if (error)
        durable_response_refuse(&response, error, TEXT_ABSENT, exchange);
    else
        durable_response_start(&response, success_status(state, &answer), exchange);
    add_details(&response, state, &answer);
    exchange_respond(exchange, &response.http);
    publish_body_free(&state->body);
}

/* The protocol's tests require an absolute URL. Only the client that sent the two headers sees the
 * result, so they need not come from a trusted proxy. */
static void append_location(struct buffer *out, const struct exchange *exchange,
                            const struct request *request)
{
    const struct config *config = exchange->worker->config;
    struct text host = request_header(request, TEXT("Host"));
    bool is_https = config->listeners[exchange->listener].tls.cert.path ||
                    text_equals(request_header(request, TEXT("X-Forwarded-Proto")), TEXT("https"));
    if (host.length > 0) {
        buffer_append_text(out, is_https ? TEXT("https://") : TEXT("http://"));
        buffer_append_text(out, host);
    }
    buffer_append_text(out, text_from(config->base_path));
    buffer_append_text(out, request->path);
}

/* A fork shows its source's records, so its creator must be allowed to read those. */
static bool check_grants(const struct exchange *exchange, struct text token,
                         const struct durable_request *write, struct publication *publication,
                         struct error *error)
{
    struct auth *auth = exchange->worker->auth;
    uint64_t wall_ms = clock_wall_ms();
    const struct subscribe_options source = {&write->source, .selector_count = 1};
    const struct claims *claims;
    if (!auth->config->listeners[exchange->listener].open_publish &&
        !auth_check_publisher(auth, token, publication, wall_ms, error))
        return false;
    return !write->source.bytes || auth_check_subscriber(auth, token, exchange->auth_answer,
                                                         &source, wall_ms, &claims, error);
}

static bool begin(struct exchange *exchange, const struct request *request,
                  const struct durable_request *write, const struct publication *publication,
                  struct error *error)
{
    struct state *state = malloc(sizeof *state);
    struct master_publish *publish =
        state ? durable_publish_begin(exchange->worker, write, *publication, on_answer, exchange)
              : NULL;
    if (!publish) {
        free(state);
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    }
    *state =
        (struct state){{publish, .refuse = refuse_body}, write->verb, write->producer.sequence};
    if (write->verb == DURABLE_CREATE)
        append_location(&state->body.for_answer, exchange, request);
    exchange->state = state;
    return true;
}

/* Returns false if the request is refused. */
static bool accept_write(struct exchange *exchange, const struct request *request,
                         const struct durable_target *target, struct text *token,
                         struct error *error)
{
    const struct config *config = exchange->worker->config;
    struct durable_request write;
    char source_bytes[DURABLE_NAME_MAX_BYTES];
    exchange_note_topics(exchange, &target->name, 1);
    if (!durable_parse_write(config, request, &write, source_bytes, error))
        return false;
    struct publication publication = {&target->name, .topic_count = 1};
    *token = auth_find_token(exchange->worker->auth, request, target->token, clock_wall_ms());
    if (check_grants(exchange, *token, &write, &publication, error)) {
        exchange_note_publication(exchange, &publication);
        return begin(exchange, request, &write, &publication, error);
    }
    return error->code == ERROR_UNAUTHORIZED &&
           config->listeners[exchange->listener].open_publish &&
           auth_can_ask_application(exchange, request, target->token) &&
           auth_ask_application(exchange, request, &write.source, 1);
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    struct error error;
    /* Any web page can make a browser send a POST, with the user's cookies and from inside the
     * user's network. */
    if (request->origin.bytes && !exchange->cors.may_publish) {
        error_set(&error, ERROR_FORBIDDEN,
                  "a page may change a stream only if cors.origins lists its origin by name");
        durable_refuse(exchange, &error, TEXT_ABSENT);
        return;
    }
    struct durable_target target;
    struct text token = TEXT_ABSENT;
    if (!durable_parse_target(exchange->worker->config, request, &target, &error) ||
        !accept_write(exchange, request, &target, &token, &error))
        durable_refuse(exchange, &error, token);
    form_free(&target.form);
}

const struct handler durable_write_handler = {
    .match = durable_match_path,
    .methods = "PUT, POST, DELETE",
    .head = on_head,
    .body = publish_body_append,
    .end = publish_body_end,
    .abort = publish_body_abort,
};
