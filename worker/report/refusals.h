/* Records a refusal for the command `refused`, the metrics and the access log. A route never calls
 * this: the HTTP layer does, for every answer with a status of 400 or more. */
#pragma once

#include "base/model/refusal.h"
#include "worker/context.h"

void refusals_record(struct worker *worker, struct refusal_kind kind, struct text message,
                     const struct request_summary *request);

/* Takes the code and the message from what the client is told: from the member `error` of a JSON
 * body, or else from the status and a plain body. */
void refusals_record_answer(struct worker *worker, int status, struct text body,
                            const struct request_summary *request);

/* Records a failed TLS handshake. The common causes, which OpenSSL names tersely, are explained. */
void refusals_record_handshake(struct worker *worker, const char *cause,
                               const struct request_summary *request);
