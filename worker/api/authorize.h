/* Decides who may subscribe and publish, from tokens, their grants, the public selectors and the
 * revocations. */
#pragma once

#include "base/crypto/token_verifier.h"
#include "base/model/publication.h"
#include "base/model/revocations.h"
#include "worker/history/subscribe_options.h"
#include "worker/http/request.h"
#include "worker/http/response.h"

struct auth {
    const struct config *config;
    struct token_verifier verifier;
    struct revocations revoked;
};

/* What came of asking auth.authorize_url. It is one allocation. */
struct auth_answer {
    enum error_code code;
    struct text text;   /* the body of the 200, or the error message */
    uint64_t issued_us; /* wall time */
    char bytes[];
};

/* Returns NULL if memory runs out, or if the kernel gives no random key. */
struct auth *auth_new(void);
void auth_free(struct auth *auth);

/* Loads the configuration's keys, and borrows the configuration until the next successful call.
 * Revocations are kept. On failure the error is bad_config, and nothing has changed. */
bool auth_configure(struct auth *auth, const struct config *config, struct error *error);

/* The request's token: from the Authorization header, or else `from_query`, or else the cookie. The
 * first one that is present is used, even if it is invalid and a later one is valid. Of several
 * cookies with the configured name, it is the first that is valid at `wall_ms`, or else the first.
 */
struct text auth_find_token(struct auth *auth, const struct request *request,
                            struct text from_query, uint64_t wall_ms);

/* As response_error, but a 401 also gets the WWW-Authenticate header that fits `token`. */
void auth_refusal(struct response *out, const struct error *error, struct text token,
                  const struct cors_grant *cors);

/* See token_verifier_check. */
const struct claims *auth_check_token(struct auth *auth, struct text token, uint64_t wall_ms,
                                      struct error *error);
/* The same for an answer, which stands for a token. A 401 or 403 of the application is passed on.
 */
const struct claims *auth_check_answer(struct auth *auth, const struct auth_answer *answer,
                                       uint64_t wall_ms, struct error *error);

/* In the checks below, an empty token means that there is none. They fail with unauthorized or
 * forbidden, or with unavailable if the client should try again. */

/* Unless `answer` is NULL, it is used in place of the token. *claims is valid until the next call,
 * and NULL for an anonymous subscriber. */
bool auth_check_subscriber(struct auth *auth, struct text token, const struct auth_answer *answer,
                           const struct subscribe_options *options, uint64_t wall_ms,
                           const struct claims **claims, struct error *error);
/* For a subscriber that has passed that check: the selector_bit of each selector that only
 * auth.public allows. */
uint8_t auth_ungranted_selectors(const struct claims *claims,
                                 const struct subscribe_options *options);
bool auth_check_publisher(struct auth *auth, struct text token, struct publication *publication,
                          uint64_t wall_ms, struct error *error);
