/* Passes a request on a durable stream to the master. */
#pragma once

#include "base/model/durable/request.h"
#include "base/model/publication.h"
#include "worker/api/publish_to_master.h"

/* As master_publish_begin. `publication` needs only its topic, and its subject if there is one.
 * Without an error, `done` gets the encoded answer, which may itself be a refusal. */
struct master_publish *durable_publish_begin(struct worker *worker,
                                             const struct durable_request *request,
                                             struct publication publication,
                                             master_publish_done *done, void *owner);
