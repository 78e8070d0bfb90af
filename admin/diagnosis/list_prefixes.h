/* The command `topics` with `by_prefix`. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* On failure, returns NULL and sets the request's error. */
struct sliced_job *list_prefixes(struct admin *admin, struct admin_request *request);
