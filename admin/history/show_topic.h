/* The `topic` command, which shows the state of one topic. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* Returns the job that builds the reply. On failure, returns NULL and sets the request's error. */
struct sliced_job *show_topic(struct admin *admin, struct admin_request *request);
