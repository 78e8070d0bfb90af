/* What pages on other origins may do. An origin that cors.origins names may read with credentials,
 * and publish; under "*" any other may read without them. */
#pragma once

#include "base/config/config.h"
#include "worker/http/request.h"
#include "worker/http/response.h"

/* Borrows from the config. `credentials` is set exactly when the origin is listed by name. */
struct cors_grant cors_grant_for(const struct config *config, struct text origin);

/* Answers OPTIONS, whether or not it is a browser's preflight, for a path that takes `methods`. */
void cors_answer_options(const struct request *request, const struct cors_grant *grant,
                         struct text methods, struct response *out);
