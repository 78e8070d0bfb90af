/* The commands that list live streams: `streams`, `stuck` and `leaked`. Each function returns the
 * job that builds the reply. On failure, it returns NULL and sets the request's error. */
#pragma once

#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

struct sliced_job *list_streams(struct admin *admin, struct admin_request *request);
struct sliced_job *list_stuck(struct admin *admin, struct admin_request *request);
struct sliced_job *list_leaked(struct admin *admin, struct admin_request *request);
