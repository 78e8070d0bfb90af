/* Verifies a Mercure token, and compiles its grants for one role. A token whose `typ` is at+jwt
 * goes by the rules of 1.0, and any other by those of 0.x. */
#pragma once

#include "base/crypto/token_verifier.h"
#include "base/pattern/topic_pattern.h"
#include "shm/presence/subscriptions.h"
#include "shm/topics/read_grants.h"

#define MERCURE_DETAIL_TYPE "https://mercure.rocks/authorization-detail"

struct mercure_grant {
    struct topic_pattern *pattern; /* NULL for "*" */
    json_t *payload;               /* of its entry in a 1.0 token; may be NULL */
};

/* It is immutable. The cache and each stream that it opened hold a reference. */
struct mercure_token {
    struct read_grants read_grants; /* has the count of references */
    enum mercure_version version;
    enum grant_kind role; /* GRANT_SUBSCRIBE or GRANT_PUBLISH */
    /* The subject, the times, and for 1.0 the selectors that its issuer grants. */
    struct claims *claims;
    bool expires;
    json_t *payload;  /* of a 0.x token; may be NULL */
    const char *hint; /* to append to a refusal: why a grant may be lacking */
    struct mercure_grant *grants;
    size_t grant_count;
};

enum mercure_version mercure_token_version(struct text token);

/* `base` is the hub's canonical URL. It does not look at the clock. Returns NULL on failure, with
 * an error as for jwt_verify. */
struct mercure_token *mercure_token_verify(const struct token_verifier *verifier, struct text text,
                                           enum grant_kind role, struct text base,
                                           struct error *error);
/* Does nothing for NULL. */
void mercure_token_release(struct mercure_token *token);

bool mercure_token_grants(const struct mercure_token *token, struct text topic);
/* The payload for a subscription with this selector, or NULL. */
const json_t *mercure_token_payload(const struct mercure_token *token, struct text selector);

/* What a subscriber may read. `token` is NULL for an anonymous one. The result is borrowed. */
struct read_grants *mercure_read_grants(struct mercure_token *token);
