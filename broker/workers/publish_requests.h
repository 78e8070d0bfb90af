/* Publishes that arrive over HTTP, on their way from a worker to the publisher and back. Each is
 * answered once, unless its worker has died meanwhile. */
#pragma once

#include "broker/publish/publisher.h"
#include "broker/workers/supervisor.h"

/* Takes a PUBLISH message; false if it is malformed. Stops reading from this worker if the
 * publisher is congested. */
bool intake_take(struct publisher *publisher, struct child *child, struct text body);

/* Reads from every worker again. */
void intake_resume(const struct supervisor *supervisor);
