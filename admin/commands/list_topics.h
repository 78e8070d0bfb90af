/* The `topics` command: the topics that have retained events, or that a live stream names. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* NULL, with the call's problem, on failure. */
struct job *list_topics(struct admin *admin, struct admin_request *request);
