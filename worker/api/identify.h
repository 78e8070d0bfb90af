/* Finds out whose request was refused. */
#pragma once

#include "worker/http/handler.h"

/* Notes the subject of the request's token, even if the token has expired or was revoked. If its
 * signature cannot be verified, as after a bad key rotation, the subject is noted as unverified.
 * Claims that were returned by an earlier check are no longer valid afterwards. */
void identify_requester(struct exchange *exchange, const struct request *request);
