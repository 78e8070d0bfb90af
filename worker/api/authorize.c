/* Checks tokens and grants; base/crypto/token_verifier.c says whether a token is valid.
 *
 * A stream's selectors are checked once, when it opens, and each must lie wholly within a grant.
 * Every event that they later match, replayed or live, is then allowed. The exception is a private
 * update, which delivery checks against shm/topics/read_grants.h. */
#include "worker/api/authorize.h"

#include <stdlib.h>

/* The most of a topic that an error message quotes. */
#define MAX_QUOTED_BYTES 200
/* Each cookie that is tried can cost a signature check. */
#define MAX_TOKEN_COOKIES 8

struct auth *auth_new(void)
{
    struct auth *auth = calloc(1, sizeof *auth);
    /* The master limits how many revocations there are. */
    if (auth && revocations_init(&auth->revoked, SIZE_MAX) && token_verifier_init(&auth->verifier))
        return auth;
    free(auth);
    return NULL;
}

void auth_free(struct auth *auth)
{
    if (!auth)
        return;
    token_verifier_free(&auth->verifier);
    revocations_free(&auth->revoked);
    free(auth);
}

bool auth_configure(struct auth *auth, const struct config *config, struct error *error)
{
    if (!token_verifier_configure(&auth->verifier, config, error))
        return false;
    auth->config = config;
    return true;
}

void auth_refusal(struct response *out, const struct error *error, struct text token,
                  const struct cors_grant *cors)
{
    response_error(out, error, cors);
    if (error->code == ERROR_UNAUTHORIZED)
        response_add_header(out, TEXT("WWW-Authenticate"),
                            token.length > 0
                                ? TEXT("Bearer realm=\"sse-broker\", error=\"invalid_token\"")
                                : TEXT("Bearer realm=\"sse-broker\""));
}

const struct claims *auth_check_token(struct auth *auth, struct text token, uint64_t wall_ms,
                                      struct error *error)
{
    return token_verifier_check(&auth->verifier, &auth->revoked, token, wall_ms, error);
}

const struct claims *auth_check_answer(struct auth *auth, const struct auth_answer *answer,
                                       uint64_t wall_ms, struct error *error)
{
    if (!answer->code)
        return token_verifier_check_answer(&auth->verifier, &auth->revoked, answer->text,
                                           answer->issued_us, wall_ms, error);
    error_set(error, answer->code, "%.*s", TEXT_FORMAT(answer->text));
    return NULL;
}

/* A browser sends every cookie whose domain and path fit, so one that the application set earlier
 * for another path may come before the current one. */
static struct text choose_cookie(struct auth *auth, const struct request *request, uint64_t wall_ms)
{
    struct text cookies[MAX_TOKEN_COOKIES];
    size_t count =
        request_cookies(request, text_from(auth->config->auth.cookie), cookies, MAX_TOKEN_COOKIES);
    struct error ignored;
    for (size_t i = 0; count > 1 && i < count; i++)
        if (cookies[i].length > 0 && auth_check_token(auth, cookies[i], wall_ms, &ignored))
            return cookies[i];
    return count > 0 ? cookies[0] : TEXT_ABSENT;
}

struct text auth_find_token(struct auth *auth, const struct request *request,
                            struct text from_query, uint64_t wall_ms)
{
    struct text bearer = request_bearer(request);
    if (bearer.length > 0)
        return bearer;
    return from_query.length > 0 ? from_query : choose_cookie(auth, request, wall_ms);
}

static bool refuse_selector(struct error *error, enum error_code code, const char *cause,
                            struct text selector, struct text hint)
{
    bool cut = selector.length > MAX_QUOTED_BYTES;
    if (cut)
        selector.length = MAX_QUOTED_BYTES;
    return error_set(error, code, "%s \"%.*s%s\"%.*s", cause, TEXT_FORMAT(selector),
                     cut ? "..." : "", TEXT_FORMAT(hint));
}

static const char presence_needs_grant[] = "presence=1 needs a grant, even for the public topic";

bool auth_check_subscriber(struct auth *auth, struct text token, const struct auth_answer *answer,
                           const struct subscribe_options *options, uint64_t wall_ms,
                           const struct claims **claims, struct error *error)
{
    if (answer)
        *claims = auth_check_answer(auth, answer, wall_ms, error);
    else
        *claims = token.length > 0 ? auth_check_token(auth, token, wall_ms, error) : NULL;
    for (size_t i = 0; i < options->selector_count; i++) {
        struct text selector = options->selectors[i];
        bool shows_members =
            options->watches_presence && presence_is_tracked(auth->config, selector);
        bool is_public = config_texts_cover(auth->config->auth.public_selectors, selector);
        if (is_public && !shows_members)
            continue;
        if (token.length == 0 && !answer)
            return refuse_selector(error, ERROR_UNAUTHORIZED,
                                   is_public ? presence_needs_grant
                                             : "a token is needed to subscribe to",
                                   selector, TEXT_ABSENT);
        /* An invalid token matters only for a selector that is not public. A stale cookie must not
         * keep anyone from public topics. */
        if (!*claims)
            return false;
        if (!config_texts_cover((*claims)->grants[GRANT_SUBSCRIBE], selector))
            return refuse_selector(error, ERROR_FORBIDDEN,
                                   is_public ? presence_needs_grant
                                   : answer  ? "the application does not grant subscribing to"
                                             : "the token does not grant subscribing to",
                                   selector, (*claims)->hints[GRANT_SUBSCRIBE]);
    }
    return true;
}

uint8_t auth_ungranted_selectors(const struct claims *claims,
                                 const struct subscribe_options *options)
{
    uint8_t ungranted = 0;
    for (size_t i = 0; i < options->selector_count; i++)
        if (!claims || !config_texts_cover(claims->grants[GRANT_SUBSCRIBE], options->selectors[i]))
            ungranted |= selector_bit(i);
    return ungranted;
}

bool auth_check_publisher(struct auth *auth, struct text token, struct publication *publication,
                          uint64_t wall_ms, struct error *error)
{
    if (token.length == 0)
        return error_set(error, ERROR_UNAUTHORIZED,
                         "publishing over HTTP needs a token with a publish grant, or a listener "
                         "with open_publish");
    const struct claims *claims = auth_check_token(auth, token, wall_ms, error);
    if (!claims)
        return false;
    publication->subject = claims->subject;
    for (size_t i = 0; i < publication->topic_count; i++)
        if (!config_texts_cover(claims->grants[GRANT_PUBLISH], publication->topics[i]))
            return refuse_selector(error, ERROR_FORBIDDEN, "the token does not grant publishing to",
                                   publication->topics[i], claims->hints[GRANT_PUBLISH]);
    return true;
}
