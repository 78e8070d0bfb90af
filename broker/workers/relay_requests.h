/* Passes a batch of a relayed body from its worker to the publisher, and sends one answer for the
 * whole batch. See shm/ipc/relay_batch.h. */
#pragma once

#include "broker/publish/publisher.h"
#include "broker/workers/spawn.h"

/* Handles a RELAY message as publish_request_handle does a PUBLISH. */
bool relay_request_handle(struct publisher *publisher, struct worker_process *worker,
                          struct text body);
