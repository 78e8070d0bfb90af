/* The `ended` command. */
#pragma once

#include "admin/call.h"
#include "admin/jobs.h"

/* NULL, with the call's problem, on failure. */
struct job *ended_list(struct admin *admin, struct call *call);
