/* The command `why`: whether an event was written to a subject's streams, and if not, why. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* On failure, returns NULL and sets the request's error. */
struct sliced_job *explain_delivery(struct admin *admin, struct admin_request *request);
