/* The `topics` command, which lists the topics that have retained events or that a live stream
 * subscribes to by name. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* Returns the job that builds the reply. On failure, returns NULL and sets the request's error. */
struct sliced_job *list_topics(struct admin *admin, struct admin_request *request);
