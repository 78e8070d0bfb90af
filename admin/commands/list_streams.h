/* The commands that list live streams. Each returns its job; or NULL, with the call's problem. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

struct job *list_streams(struct admin *admin, struct admin_request *request);
struct job *list_stuck(struct admin *admin, struct admin_request *request);
struct job *list_leaked(struct admin *admin, struct admin_request *request);
