/* Decides what web pages on other origins may do. An origin that is named in cors.origins may
 * subscribe with credentials, and may publish. If "*" is listed, any other origin may subscribe
 * without credentials. */
#pragma once

#include "base/config/config.h"
#include "worker/http/request.h"
#include "worker/http/response.h"

/* The result borrows from the configuration. `credentials` is set exactly when the origin is listed
 * by name. */
struct cors_grant cors_grant_for(const struct config *config, struct text origin);

/* Answers OPTIONS, whether or not it is a browser's preflight, for a path that takes `methods`. */
void cors_answer_options(const struct request *request, const struct cors_grant *grant,
                         struct text methods, struct response *out);
