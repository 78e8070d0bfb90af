/* POST /.well-known/mercure: publishes the update in the request's form, and answers with its id.
 * The token is checked before the body is read, and its grants afterwards. */
#include "worker/api/mercure/access.h"
#include "worker/api/mercure/cursor.h"
#include "worker/api/mercure/hub.h"
#include "worker/api/mercure/update_form.h"
#include "worker/api/publish_to_master.h"
#include "worker/api/router.h"
#include "worker/http/cors.h"

#include <inttypes.h>
#include <stdlib.h>

/* Encoding can triple the data. The other fields may take this much more. */
#define OTHER_FIELDS_BYTES (1u << 20)

struct state {
    struct exchange *exchange;
    struct mercure_token *token;
    struct buffer body;
    size_t held_bytes;
    struct master_publish *publish; /* NULL until the body is complete */
    struct buffer id;               /* the publisher's own, if it gave one */
    struct text key;                /* from Idempotency-Key; may be absent */
    char storage[];
};

static void drop_body(struct state *state)
{
    struct error ignored;
    master_publishes_hold(state->exchange->worker, &state->held_bytes, 0, &ignored);
    buffer_free(&state->body);
}

static void free_state(struct state *state)
{
    drop_body(state);
    mercure_token_release(state->token);
    buffer_free(&state->id);
    free(state);
}

static void refuse(struct state *state, const struct mercure_refusal *refusal)
{
    struct exchange *exchange = state->exchange;
    free_state(state);
    mercure_respond_refusal(exchange, refusal);
}

/* Any web page can make a browser POST here with the user's cookies. */
static bool check_origin(struct exchange *exchange, const struct request *request,
                         const struct mercure_token *token, struct mercure_refusal *refusal)
{
    struct text origin = request->origin;
    if (!origin.bytes) {
        struct text referer = request_header(request, TEXT("Referer"));
        origin = (struct text){referer.bytes, 0};
        for (size_t slashes = 0; origin.length < referer.length; origin.length++)
            if (referer.bytes[origin.length] == '/' && ++slashes == 3)
                break;
    }
    if (origin.length > 0 && cors_grant_for(exchange->worker->config, origin).may_publish)
        return true;
    refusal->challenge = token->version == MERCURE_0 ? CHALLENGE_NO_TOKEN : CHALLENGE_NONE;
    return error_set(
        &refusal->error, token->version == MERCURE_0 ? ERROR_UNAUTHORIZED : ERROR_FORBIDDEN,
        "publishing with a cookie needs an Origin or a Referer that cors.origins lists by name");
}

static bool check_head(struct exchange *exchange, const struct request *request,
                       struct mercure_access *access, struct mercure_refusal *refusal)
{
    enum mercure_version version = mercure_likely_version(exchange->worker->config, GRANT_PUBLISH);
    if (!mercure_check_access(exchange, request, GRANT_PUBLISH, version, access, refusal))
        return false;
    if (!access->token)
        return mercure_refuse_no_token(refusal, "publishing to the hub needs a token");
    return !access->is_from_cookie || check_origin(exchange, request, access->token, refusal);
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    struct mercure_access access;
    struct mercure_refusal refusal;
    if (!check_head(exchange, request, &access, &refusal)) {
        mercure_respond_refusal(exchange, &refusal);
        return;
    }
    struct state *state = malloc(sizeof *state + request->idempotency_key.length);
    if (!state) {
        exchange_respond_error(exchange, &(struct error){ERROR_UNAVAILABLE, "out of memory"});
        return;
    }
    *state = (struct state){.exchange = exchange, .token = access.token};
    read_grants_retain(&state->token->read_grants);
    state->key = text_copy(state->storage, request->idempotency_key);
    exchange->state = state;
    exchange->max_body_bytes = UINT64_MAX;
}

static void on_body(struct exchange *exchange, struct text piece)
{
    struct state *state = exchange->state;
    struct mercure_refusal refusal;
    refusal.challenge = CHALLENGE_NONE;
    uint64_t event_bytes = exchange->worker->config->limits.event_bytes;
    size_t bytes = state->body.length + piece.length;
    if (bytes > 3 * event_bytes + OTHER_FIELDS_BYTES) {
        error_set(&refusal.error, ERROR_TOO_LARGE,
                  "the form is too large for data within the %" PRIu64
                  " bytes of limits.event_bytes",
                  event_bytes);
        refuse(state, &refusal);
    } else if (!master_publishes_hold(exchange->worker, &state->held_bytes, bytes,
                                      &refusal.error)) {
        refuse(state, &refusal);
    } else {
        buffer_append_text(&state->body, piece);
    }
}

static void on_published(void *owner, const struct error *error, struct text id)
{
    struct state *state = owner;
    struct exchange *exchange = state->exchange;
    if (error) {
        refuse(state, &(struct mercure_refusal){.error = *error});
        return;
    }
    struct response response;
    response_start(&response, 200, &exchange->cors);
    response_add_header(&response, TEXT("Content-Type"), TEXT("text/plain; charset=utf-8"));
    response_add_header(&response, TEXT("X-Content-Type-Options"), TEXT("nosniff"));
    bool is_own = state->id.length > 0;
    buffer_append_text(&response.body,
                       is_own ? buffer_text(&state->id) : TEXT(EVENT_ID_URN_PREFIX));
    buffer_append_text(&response.body, is_own ? TEXT("") : id);
    free_state(state);
    exchange_respond(exchange, &response);
}

static bool check_update(struct state *state, struct publication *update,
                         struct mercure_refusal *refusal)
{
    const struct config *config = state->exchange->worker->config;
    update->key = state->key;
    update->subject = state->token->claims->subject;
    exchange_note_publication(state->exchange, update);
    for (size_t i = 0; i < update->topic_count; i++)
        if (!mercure_token_grants(state->token, update->topics[i]))
            return mercure_refuse_topic(refusal, state->token, "publish to", update->topics[i]);
    return publication_check(update, SELECTORS_MAX, config->limits.event_bytes, &refusal->error);
}

/* Sets state->publish. The data is appended apart, so that it counts against the worker's limit. */
static bool begin_publish(struct state *state, struct publication *update, struct error *error)
{
    struct worker *worker = state->exchange->worker;
    struct text data = update->data;
    update->data = TEXT("");
    buffer_append_text(&state->id, update->update.id);
    state->publish =
        state->id.failed ? NULL : master_publish_begin(worker, update, on_published, state);
    if (!state->publish)
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    master_publishes_hold(worker, &state->held_bytes, 0, error);
    if (master_publish_append(state->publish, data, error))
        return true;
    master_publish_cancel(state->publish);
    return false;
}

static void on_end(struct exchange *exchange)
{
    struct state *state = exchange->state;
    struct mercure_refusal refusal;
    refusal.challenge = CHALLENGE_NONE;
    const struct mercure_hub *hub = mercure_hub_of(exchange->worker, &refusal.error);
    if (hub && state->body.failed)
        error_set(&refusal.error, ERROR_UNAVAILABLE, "out of memory");
    if (!hub || state->body.failed) {
        refuse(state, &refusal);
        return;
    }
    struct update_form form;
    struct publication update;
    bool is_accepted = update_form_read(&form, buffer_text(&state->body), state->token->version,
                                        buffer_text(&hub->base), &update, &refusal.error) &&
                       check_update(state, &update, &refusal) &&
                       begin_publish(state, &update, &refusal.error);
    update_form_free(&form);
    drop_body(state);
    if (is_accepted)
        master_publish_submit(state->publish);
    else
        refuse(state, &refusal);
}

static void on_abort(struct exchange *exchange)
{
    struct state *state = exchange->state;
    if (state->publish)
        master_publish_cancel(state->publish);
    free_state(state);
}

const struct handler mercure_publish_handler = {
    .match = mercure_match_path,
    .methods = "POST",
    .head = on_head,
    .body = on_body,
    .end = on_end,
    .abort = on_abort,
    .find_token = mercure_find_token,
};
