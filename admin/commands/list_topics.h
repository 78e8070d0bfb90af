/* The `topics` command: the topics that have retained events, or that a live stream names. */
#pragma once

#include "admin/call.h"
#include "admin/jobs.h"

/* NULL, with the call's problem, on failure. */
struct job *topic_listing_begin(struct admin *admin, struct call *call);
