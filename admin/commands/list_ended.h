/* The `ended` command. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* NULL, with the call's problem, on failure. */
struct job *ended_list(struct admin *admin, struct call *call);
