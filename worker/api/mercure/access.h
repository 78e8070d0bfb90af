/* Finds and checks the token of a request to the hub, and writes the hub's refusals. */
#pragma once

#include "worker/api/mercure/token.h"
#include "worker/http/handler.h"

#define MERCURE_COOKIE_0 "mercureAuthorization"
#define MERCURE_COOKIE_1 "__Secure-mercure_access_token"

/* The `error` of a WWW-Authenticate header. */
enum challenge {
    CHALLENGE_NONE, /* the refusal has no such header */
    CHALLENGE_NO_TOKEN,
    CHALLENGE_INVALID_TOKEN,
    CHALLENGE_INVALID_REQUEST,
    CHALLENGE_INSUFFICIENT_SCOPE,
};

struct mercure_refusal {
    struct error error;
    enum challenge challenge;
};

struct mercure_access {
    struct mercure_token *token; /* NULL if there is none; valid until the next check */
    bool is_from_cookie;
};

/* Only the first source that is present counts: the Authorization header, the parameter
 * `authorization` unless `version` is 1.0, or the cookie. Having no token is not a failure. */
bool mercure_check_access(struct exchange *exchange, const struct request *request,
                          enum grant_kind role, enum mercure_version version,
                          struct mercure_access *out, struct mercure_refusal *refusal);

/* For a request that does not show its version: 1.0 if there is no key for a 0.x token. */
enum mercure_version mercure_likely_version(const struct config *config, enum grant_kind role);

/* A handler's `find_token`. */
struct text mercure_find_token(struct exchange *exchange, const struct request *request);

/* These fill in a refusal, and return false. `action` is as in "publish to". */
bool mercure_refuse_no_token(struct mercure_refusal *refusal, const char *message);
bool mercure_refuse_topic(struct mercure_refusal *refusal, const struct mercure_token *token,
                          const char *action, struct text topic);

void mercure_respond_refusal(struct exchange *exchange, const struct mercure_refusal *refusal);
