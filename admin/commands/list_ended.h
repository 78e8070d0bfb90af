/* The `ended` command. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* NULL, with the call's problem, on failure. */
struct job *list_ended(struct admin *admin, struct admin_request *request);
