/* Passes a publish that arrived over HTTP from its worker to the publisher, and sends the result
 * back. Each request is answered exactly once, unless its worker has died meanwhile. */
#pragma once

#include "broker/publish/publisher.h"
#include "broker/workers/spawn.h"

/* Handles a PUBLISH message, and returns false if it is malformed. If the publisher is congested,
 * this stops reading from the worker until worker_list_resume_reading. */
bool publish_request_handle(struct publisher *publisher, struct worker_process *worker,
                            struct text body);
