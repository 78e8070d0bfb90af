/* Finds out whose request it is, on any route. */
#pragma once

#include "worker/http/form.h"
#include "worker/http/handler.h"

/* Returns the token that the request's handler would use, without checking it. The result may
 * borrow from `query`, which the caller must then free with form_free. */
struct text identify_token(struct exchange *exchange, const struct request *request,
                           struct form *query);

/* Notes the token's `sub` as an unverified subject. */
void identify_claimed_subject(struct exchange *exchange, struct text token);

/* Notes the subject of the request's token, even if the token has expired or was revoked. If its
 * signature cannot be verified, as after a bad key rotation, the subject is noted as unverified.
 * Claims that were returned by an earlier check are no longer valid afterwards. */
void identify_requester(struct exchange *exchange, const struct request *request);
