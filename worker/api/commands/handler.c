/* The HTTP API: /api/COMMAND and /api/batch. The worker passes the request to the master, which
 * parses it, checks the token's grants and carries it out.
 *
 * The worker first refuses what it can, so that a client without a valid token costs the master
 * little. It checks the command, the method, the origin, the query and the token, in that order.
 *
 * A read without a token is passed on too. If the master refuses it and auth.authorize_url is set,
 * the worker asks that about the request's topics, and passes the request on again. A batch
 * cannot be repeated, so there the worker finds the private reads itself, and asks first. */
#include "base/util/clock.h"
#include "base/util/json_load.h"
#include "worker/api/authorize_later.h"
#include "worker/api/commands/batch_topics.h"
#include "worker/api/commands/query.h"
#include "worker/api/identify.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"

#include <stdlib.h>

#define PATH_PREFIX "/api/"
/* The limit on the body for a caller that can only read public topics. */
#define ANONYMOUS_BODY_BYTES (64u << 10)
/* A long reply is dropped while the worker's clients have left this much unread. */
#define MAX_UNSENT_BYTES (128u << 20)
#define SHORT_REPLY_BYTES (64u << 10)
/* A body up to this size is kept, so that the record of a refusal can name its topics. */
#define KEPT_BODY_BYTES 4096

static const struct error out_of_memory = {ERROR_UNAVAILABLE, "out of memory"};

/* The exchange's state. */
struct api_exchange {
    struct exchange *exchange;
    struct master_publish *pending;
    const struct command_spec *command; /* NULL for a batch */
    bool has_token;
    bool is_anonymous;        /* it has no valid token, and its listener has no open_publish */
    struct error token_error; /* its code is ERROR_NONE unless the token is invalid */
    size_t body_bytes, line_breaks;
    struct packed_request *request; /* set only while auth.authorize_url may be asked about it */
    struct buffer fields; /* the body or the query, as JSON; without `request`, only if short */
};

static void free_state(struct api_exchange *state)
{
    free(state->request);
    buffer_free(&state->fields);
    free(state);
}

static void forget_request(struct api_exchange *state)
{
    free(state->request);
    state->request = NULL;
}

static bool only_reads(const struct api_exchange *state)
{
    return state->command && state->command->only_reads;
}

/* The topics borrow from *fields, which the caller releases. Too many topics count as none. */
static size_t read_topics(const struct api_exchange *state, json_t **fields,
                          struct text topics[SELECTORS_MAX])
{
    *fields = json_load_text(buffer_text(&state->fields), JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *named = json_object_get(*fields, "topic");
    size_t count = json_is_array(named) ? json_array_size(named) : json_is_string(named);
    count = count <= state->exchange->worker->config->limits.selectors ? count : 0;
    for (size_t i = 0; i < count; i++)
        topics[i] =
            text_from(json_string_value(json_is_array(named) ? json_array_get(named, i) : named));
    return count;
}

static void note_topics(const struct api_exchange *state)
{
    json_t *fields;
    struct text topics[SELECTORS_MAX];
    exchange_note_topics(state->exchange, topics, read_topics(state, &fields, topics));
    json_decref(fields);
}

/* Answers with the master's reply if there is one, and otherwise with the error in the same form.
 * Frees the state. */
static void respond(struct api_exchange *state, const struct error *error, struct text reply)
{
    struct exchange *exchange = state->exchange;
    struct response response;
    if (error) {
        note_topics(state);
        auth_refusal(&response, error, state->has_token ? TEXT("token") : TEXT_ABSENT,
                     &exchange->cors);
        buffer_clear(&response.body);
        if (error->code == ERROR_BAD_METHOD)
            response_add_header(&response, TEXT("Allow"), TEXT("POST, OPTIONS"));
    } else {
        response_start(&response, 200, &exchange->cors);
        response_add_header(&response, TEXT("Content-Type"),
                            state->command ? TEXT("application/json")
                                           : TEXT("application/x-ndjson"));
        response_add_header(&response, TEXT("Cache-Control"), TEXT("no-store"));
        response_add_header(&response, TEXT("X-Content-Type-Options"), TEXT("nosniff"));
    }
    if (error && !reply.bytes) {
        buffer_append_text(&response.body, TEXT("{\"ok\":false,\"error\":"));
        error_append_json(&response.body, error);
        buffer_append_text(&response.body, TEXT("}\n"));
    }
    buffer_append_text(&response.body, reply);
    exchange_respond(exchange, &response);
    free_state(state);
}

/* For a request that has not been submitted to the master yet. Frees the state. */
static void cancel_and_refuse(struct api_exchange *state, const struct error *error)
{
    master_publish_cancel(state->pending);
    respond(state, error, TEXT_ABSENT);
}

/* Returns true if the exchange is now waiting for auth.authorize_url. */
static bool ask_application(struct api_exchange *state)
{
    json_t *fields;
    struct text topics[SELECTORS_MAX];
    size_t count = read_topics(state, &fields, topics);
    struct request request;
    request_unpack(state->request, &request);
    bool is_waiting = count > 0 && auth_ask_application(state->exchange, &request, topics, count);
    json_decref(fields);
    return is_waiting;
}

static void on_reply(void *owner, const struct error *error, struct text reply)
{
    struct api_exchange *state = owner;
    struct error replacement;
    state->pending = NULL;
    if (error && error->code == ERROR_UNAUTHORIZED && state->request && ask_application(state))
        return;
    if (error && error->code == ERROR_UNAUTHORIZED && state->token_error.code) {
        /* The master was not given the invalid token, and so cannot say what is wrong with it. */
        replacement = state->token_error;
    } else if (reply.length > SHORT_REPLY_BYTES &&
               state->exchange->worker->counters->unsent_bytes > MAX_UNSENT_BYTES) {
        error_set(&replacement, only_reads(state) ? ERROR_UNAVAILABLE : ERROR_OUTCOME_UNKNOWN,
                  "clients have left too much unread for this long reply to be sent");
    } else if (error && error->code == ERROR_OUTCOME_UNKNOWN && only_reads(state)) {
        error_set(&replacement, ERROR_UNAVAILABLE, "the broker did not answer in time; try again");
    } else {
        respond(state, error, reply);
        return;
    }
    respond(state, &replacement, TEXT_ABSENT);
}

static bool is_post(const struct request *request)
{
    return text_equals(request->method, TEXT("POST"));
}

/* Finds the command, and checks that this method and this origin may use it. */
static bool check_command(struct api_exchange *state, const struct request *request,
                          struct api_request *api, struct error *error)
{
    struct text name = text_skip(request->path, strlen(PATH_PREFIX));
    api->origin_may_change = !request->origin.bytes || state->exchange->cors.may_publish;
    api->idempotency_key = request->idempotency_key;
    if (!text_equals(name, TEXT("batch"))) {
        api->command = name;
        state->command = command_spec_find(name, error);
        if (!state->command ||
            !command_spec_allows_http(state->command, api->origin_may_change, error))
            return false;
    } else if (api->idempotency_key.bytes) {
        return error_set(error, ERROR_BAD_REQUEST,
                         "a batch takes no Idempotency-Key; give each publish its own \"key\"");
    }
    return is_post(request) || only_reads(state) ||
           error_set(error, ERROR_BAD_METHOD, "%.*s takes only POST", TEXT_FORMAT(name));
}

static bool refuse_for_token(const struct api_exchange *state, const char *what,
                             struct error *error)
{
    if (!state->token_error.code)
        return error_set(error, ERROR_UNAUTHORIZED, "%s needs a token", what);
    *error = state->token_error;
    return false;
}

/* Only a valid token is passed on. As for a subscriber, an invalid one does not keep a single
 * command from public topics. */
static bool check_token(struct api_exchange *state, const struct request *request,
                        struct text from_query, struct api_request *api, struct error *error)
{
    struct auth *auth = state->exchange->worker->auth;
    const struct config *config = state->exchange->worker->config;
    uint64_t wall_ms = clock_wall_ms();
    struct text token = auth_find_token(auth, request, from_query, wall_ms);
    state->has_token = token.length > 0;
    api->open_publish = config->listeners[state->exchange->listener].open_publish;
    const struct auth_answer *answer = state->exchange->auth_answer;
    if (answer) {
        api->answer = answer->text;
        api->answer_issued_us = answer->issued_us;
        return auth_check_answer(auth, answer, wall_ms, error) != NULL;
    }
    if (state->has_token && auth_check_token(auth, token, wall_ms, &state->token_error)) {
        api->token = token;
        return true;
    }

    state->is_anonymous = !api->open_publish;
    if ((!state->command || (state->command->access & ACCESS_BIT(SUBSCRIBE))) &&
        auth_can_ask_application(state->exchange, request, from_query)) {
        state->is_anonymous = state->is_anonymous || state->command;
        state->request = request_pack(request);
        return state->request || error_set(error, ERROR_UNAVAILABLE, "out of memory");
    }
    unsigned ways = (api->open_publish ? ACCESS_BIT(OPEN_PUBLISH) : 0) |
                    (config->auth.public_selectors.count > 0 ? ACCESS_BIT(PUBLIC) : 0);
    if (state->command)
        return (ways & state->command->access) ||
               refuse_for_token(state, state->command->name, error);
    return api->open_publish || (ways && !state->has_token) ||
           refuse_for_token(state, "a batch", error);
}

static bool begin(struct api_exchange *state, const struct request *request, struct error *error)
{
    struct api_request api = {0};
    if (!check_command(state, request, &api, error))
        return false;
    struct api_query query;
    bool is_accepted =
        api_query_read(&query, request->query, is_post(request) ? NULL : state->command, error) &&
        check_token(state, request, query.token, &api, error);
    api.body = buffer_text(&query.json);
    if (is_accepted && api.body.length > ANONYMOUS_BODY_BYTES && state->is_anonymous)
        is_accepted = refuse_for_token(state, "a request of more than 64 KiB", error);
    if (is_accepted && state->fields.length == 0)
        buffer_append_text(&state->fields, api.body);
    if (is_accepted) {
        identify_requester(state->exchange, request);
        api.peer = exchange_client_address(state->exchange);
        state->pending = master_command_begin(state->exchange->worker, &api, on_reply, state);
    }
    api_query_free(&query);
    return is_accepted && (state->pending || error_set(error, ERROR_UNAVAILABLE, "out of memory"));
}

/* Passes the request on again, now that auth.authorize_url has answered. Its body is complete. */
static void repeat(struct api_exchange *state, const struct request *request)
{
    forget_request(state);
    state->token_error.code = ERROR_NONE;
    struct error error;
    if (!begin(state, request, &error)) {
        respond(state, &error, TEXT_ABSENT);
    } else if (is_post(request) &&
               !master_publish_append(state->pending, buffer_text(&state->fields), &error)) {
        cancel_and_refuse(state, &error);
    } else {
        master_publish_submit(state->pending);
    }
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    if (exchange->state) {
        repeat(exchange->state, request);
        return;
    }
    struct api_exchange *state = calloc(1, sizeof *state);
    if (!state) {
        exchange_respond_error(exchange, &out_of_memory);
        return;
    }
    state->exchange = exchange;
    exchange->state = state;
    /* on_body applies the limits. A GET has its fields in the query, and so has no body. */
    exchange->max_body_bytes = is_post(request) ? UINT64_MAX : 0;
    struct error error;
    if (!begin(state, request, &error))
        respond(state, &error, TEXT_ABSENT);
}

static bool check_size(struct api_exchange *state, struct text piece, struct error *error)
{
    state->body_bytes += piece.length;
    if (state->is_anonymous && state->body_bytes > ANONYMOUS_BODY_BYTES)
        return refuse_for_token(state, "a request of more than 64 KiB", error);
    if (state->body_bytes > API_MAX_BODY_BYTES)
        return error_set(error, ERROR_TOO_LARGE,
                         "the body is larger than %u MiB; nothing was carried out",
                         API_MAX_BODY_BYTES >> 20);
    for (struct text line;
         !state->command && piece.length > 0 && text_split(&piece, '\n', &line);) {
        if (state->line_breaks == API_MAX_BATCH_LINES)
            return error_set(error, ERROR_TOO_LARGE,
                             "a batch holds at most %d lines; nothing was carried out",
                             API_MAX_BATCH_LINES);
        state->line_breaks += piece.bytes != NULL;
    }
    return true;
}

static void on_body(struct exchange *exchange, struct text piece)
{
    struct api_exchange *state = exchange->state;
    struct error error;
    if (!check_size(state, piece, &error) ||
        !master_publish_append(state->pending, piece, &error)) {
        cancel_and_refuse(state, &error);
    } else if (state->request && state->body_bytes > ANONYMOUS_BODY_BYTES) {
        /* A long batch on a listener with open_publish goes on without the application. */
        forget_request(state);
        buffer_free(&state->fields);
    } else if (state->request || (state->command && state->body_bytes <= KEPT_BODY_BYTES)) {
        buffer_append_text(&state->fields, piece);
    }
}

/* The batch is passed on again when auth.authorize_url has answered. */
static void ask_about_batch(struct api_exchange *state, const struct batch_topics *topics)
{
    master_publish_cancel(state->pending);
    state->pending = NULL;
    struct request request;
    request_unpack(state->request, &request);
    if (!auth_ask_application(state->exchange, &request, (const void *)topics->texts.bytes,
                              topics->count))
        respond(state, &out_of_memory, TEXT_ABSENT);
}

/* Ends a batch that has no token, and may have a session. The application is asked only about
 * private reads. A batch without any is handled as if there were no auth.authorize_url. */
static void ask_about_batch_or_submit(struct api_exchange *state)
{
    const struct config *config = state->exchange->worker->config;
    struct batch_topics private_topics;
    if (!batch_topics_read(&private_topics, buffer_text(&state->fields), config) ||
        state->fields.failed) {
        cancel_and_refuse(state, &out_of_memory);
    } else if (private_topics.count > 0) {
        ask_about_batch(state, &private_topics);
    } else if (state->is_anonymous && config->auth.public_selectors.count == 0) {
        struct error error;
        refuse_for_token(state, "a batch", &error);
        cancel_and_refuse(state, &error);
    } else {
        forget_request(state);
        master_publish_submit(state->pending);
    }
    batch_topics_free(&private_topics);
}

static void on_end(struct exchange *exchange)
{
    struct api_exchange *state = exchange->state;
    if (state->request && !state->command)
        ask_about_batch_or_submit(state);
    else
        master_publish_submit(state->pending);
}

static void on_abort(struct exchange *exchange)
{
    struct api_exchange *state = exchange->state;
    if (state->pending)
        master_publish_cancel(state->pending);
    free_state(state);
}

static bool match(const struct config *config, struct text path)
{
    (void)config;
    return text_starts_with(path, TEXT(PATH_PREFIX));
}

const struct handler commands_handler = {
    .match = match,
    .methods = "GET, HEAD, POST",
    .head = on_head,
    .body = on_body,
    .end = on_end,
    .abort = on_abort,
};
