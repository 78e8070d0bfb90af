/* The commands that list live streams. Each returns its job; or NULL, with the call's problem. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

struct job *listing_streams(struct admin *admin, struct call *call);
struct job *listing_stuck(struct admin *admin, struct call *call);
struct job *listing_leaked(struct admin *admin, struct call *call);
