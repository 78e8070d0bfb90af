/* Verified tokens are cached with their compiled grants. Expiry and revocation are checked on every
 * use. */
#include "worker/api/mercure/access.h"

#include "worker/api/authorize.h"
#include "worker/api/identify.h"
#include "worker/api/mercure/hub.h"
#include "worker/http/form.h"

#include <openssl/crypto.h>

static struct text find_cookie(const struct config *config, const struct request *request)
{
    const char *configured = config->mercure.cookie;
    struct text value = TEXT_ABSENT;
    request_cookies(request, text_from(configured ? configured : MERCURE_COOKIE_1), &value, 1);
    if (value.length == 0 && !configured)
        request_cookies(request, TEXT(MERCURE_COOKIE_0), &value, 1);
    return value.length > 0 ? value : TEXT_ABSENT;
}

/* A token in the query is a 0.x token, which never waits for an issuer's keys. */
struct text mercure_find_token(struct exchange *exchange, const struct request *request)
{
    return request->authorization.bytes ? request_bearer(request)
                                        : find_cookie(exchange->worker->config, request);
}

enum mercure_version mercure_likely_version(const struct config *config, enum grant_kind role)
{
    size_t keys = role == GRANT_PUBLISH ? config->mercure.publisher_key_count
                                        : config->mercure.subscriber_key_count;
    return keys > 0 ? MERCURE_0 : MERCURE_1;
}

/* It compares in constant time, because the cached token may be someone else's secret. */
static bool is_same(const struct mercure_token *token, struct text text, enum grant_kind role)
{
    return token && token->role == role && token->claims->token.length == text.length &&
           CRYPTO_memcmp(token->claims->token.bytes, text.bytes, text.length) == 0;
}

static struct mercure_token *check_token(struct exchange *exchange, struct text text,
                                         enum grant_kind role, struct error *error)
{
    struct worker *worker = exchange->worker;
    const struct token_verifier *verifier = &worker->auth->verifier;
    struct mercure_hub *hub = mercure_hub_of(worker, error);
    if (!hub)
        return NULL;
    struct mercure_token **slot =
        &hub->tokens[(hash_text(&verifier->token_key, text) + role) % MERCURE_CACHED_TOKENS];
    if (!is_same(*slot, text, role)) {
        struct mercure_token *token =
            mercure_token_verify(verifier, text, role, buffer_text(&hub->base), error);
        if (!token)
            return NULL;
        mercure_token_release(*slot);
        *slot = token;
    }
    exchange_note_subject(exchange, (*slot)->claims->subject, true);
    const char *cause = token_verifier_validity_error(verifier, &worker->auth->revoked,
                                                      (*slot)->claims, clock_wall_ms());
    if (cause)
        error_set(error, ERROR_UNAUTHORIZED, "the token %s", cause);
    return cause ? NULL : *slot;
}

static struct text find_parameter(struct form *query)
{
    for (struct form_field field; form_next(query, &field);)
        if (text_equals(field.name, TEXT("authorization")))
            return field.value;
    return TEXT_ABSENT;
}

bool mercure_check_access(struct exchange *exchange, const struct request *request,
                          enum grant_kind role, enum mercure_version version,
                          struct mercure_access *out, struct mercure_refusal *refusal)
{
    struct error *error = &refusal->error;
    *out = (struct mercure_access){0};
    struct text text = request_bearer(request);
    if (request->authorization.bytes && text.length == 0) {
        refusal->challenge = CHALLENGE_INVALID_REQUEST;
        return error_set(error, version == MERCURE_1 ? ERROR_BAD_REQUEST : ERROR_UNAUTHORIZED,
                         "the Authorization header is not \"Bearer TOKEN\"");
    }
    struct form query;
    bool ok =
        form_start(&query, text.bytes || version == MERCURE_1 ? TEXT_ABSENT : request->query) ||
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
    struct text parameter = ok ? find_parameter(&query) : TEXT_ABSENT;
    out->is_from_cookie = !text.bytes && !parameter.bytes;
    if (!text.bytes)
        text = parameter.bytes ? parameter : find_cookie(exchange->worker->config, request);
    if (parameter.bytes && mercure_token_version(parameter) == MERCURE_1)
        ok = error_set(
            error, ERROR_UNAUTHORIZED,
            "a 1.0 token cannot be given in the URL; use the Authorization header or the cookie");
    if (ok && text.bytes)
        ok = (out->token = check_token(exchange, text, role, error)) != NULL;
    /* The HTTP layer finds the claimed subject of a token in a header or a cookie by itself. */
    if (!ok && parameter.bytes && !exchange->notes.subject_verified)
        identify_claimed_subject(exchange, parameter);
    form_free(&query);
    refusal->challenge =
        !ok && error->code == ERROR_UNAUTHORIZED ? CHALLENGE_INVALID_TOKEN : CHALLENGE_NONE;
    return ok;
}

bool mercure_refuse_no_token(struct mercure_refusal *refusal, const char *message)
{
    refusal->challenge = CHALLENGE_NO_TOKEN;
    return error_set(&refusal->error, ERROR_UNAUTHORIZED, "%s", message);
}

bool mercure_refuse_topic(struct mercure_refusal *refusal, const struct mercure_token *token,
                          const char *action, struct text topic)
{
    bool is_cut = topic.length > MERCURE_MAX_QUOTED_BYTES;
    topic.length = min_u64(topic.length, MERCURE_MAX_QUOTED_BYTES);
    refusal->challenge = CHALLENGE_INSUFFICIENT_SCOPE;
    return error_set(&refusal->error, ERROR_FORBIDDEN, "the token has no grant to %s \"%.*s%s\"%s",
                     action, TEXT_FORMAT(topic), is_cut ? "..." : "", token->hint);
}

void mercure_respond_refusal(struct exchange *exchange, const struct mercure_refusal *refusal)
{
    static const char *const errors[] = {
        [CHALLENGE_NO_TOKEN] = "",
        [CHALLENGE_INVALID_TOKEN] = "error=\"invalid_token\", ",
        [CHALLENGE_INVALID_REQUEST] = "error=\"invalid_request\", ",
        [CHALLENGE_INSUFFICIENT_SCOPE] = "error=\"insufficient_scope\", ",
    };
    struct response response;
    struct buffer challenge = {0};
    struct error ignored;
    const struct mercure_hub *hub = mercure_hub_of(exchange->worker, &ignored);
    response_error(&response, &refusal->error, &exchange->cors);
    if (hub && refusal->challenge != CHALLENGE_NONE)
        buffer_printf(&challenge, "Bearer %sresource_metadata=\"%.*s\"", errors[refusal->challenge],
                      TEXT_FORMAT(buffer_text(&hub->metadata_url)));
    if (challenge.length > 0)
        response_add_header(&response, TEXT("WWW-Authenticate"), buffer_text(&challenge));
    exchange_respond(exchange, &response);
    buffer_free(&challenge);
}
