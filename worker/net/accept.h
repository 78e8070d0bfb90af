/* Takes connections from the listeners that all workers share, keeping the workers' loads even and
 * some descriptors in reserve. */
#pragma once

#include "shm/ipc/messages.h"
#include "worker/context.h"

/* Takes over the listeners. */
bool acceptor_start(struct worker *worker, const struct message_start *start);
void acceptor_stop(struct worker *worker);

/* Call a few times a second: it tells the other workers that this one is still accepting. */
void acceptor_tick(struct worker *worker);

/* Closes this worker's copies of the listeners: all, or those that outlive the broker. */
void acceptor_close(struct worker *worker, bool inherited_only);

/* True when the descriptors that are left are kept for answering requests, not for streams. */
bool acceptor_is_nearly_full(const struct worker *worker);
