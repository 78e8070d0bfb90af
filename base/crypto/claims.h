/* Who a client is and what it may do, read from a verified token or from an answer of
 * auth.authorize_url. */
#pragma once

#include "base/config/config.h"

#include <jansson.h>

#define SUBJECT_MAX_BYTES 1024
/* For all of an issuer's templates together. */
#define TEMPLATE_GRANTS_MAX 1000

enum grant_kind {
    GRANT_SUBSCRIBE,
    GRANT_PUBLISH,
    GRANT_ADMIN,
    GRANT_KIND_COUNT,
};

/* The claims and everything that they point to are one allocation. Release it with free(). */
struct claims {
    struct text token;                            /* absent for an answer of authorize_url */
    struct text subject;                          /* absent if the claim is missing or empty */
    struct text info;                             /* sse.info as compact JSON; may be absent */
    uint64_t expires_ms, not_before_ms;           /* wall time */
    uint64_t issued_us;                           /* wall time; 0 if the token has no iat */
    struct config_texts grants[GRANT_KIND_COUNT]; /* invalid selectors are left out */
    /* To append to a refusal: why a grant may be lacking, starting with "; ". May be absent. */
    struct text hints[GRANT_KIND_COUNT];
    struct text selectors[];
};

/* Parses a JSON object of claims. Returns NULL for anything else. */
json_t *claims_parse_json(struct text json);

/* Both return NULL on failure, and the error is unavailable if memory ran out. */

/* `issuer` is NULL for a token that auth.keys verified. Fails with unauthorized. */
struct claims *claims_from_token(const json_t *payload, struct text token,
                                 const struct config_issuer *issuer, struct error *error);
/* `json` is the body of a 200 from auth.authorize_url. The result grants only subscribing. A
 * malformed answer fails with unavailable. */
struct claims *claims_from_answer(struct text json, uint64_t issued_us, struct error *error);
