/* Accepts connections from the listening sockets that all workers share. It keeps the workers'
 * numbers of connections even, and keeps some descriptors in reserve. */
#pragma once

#include "shm/ipc/messages.h"
#include "worker/context.h"

/* Takes ownership of the listening sockets in `start`. */
bool acceptor_start(struct worker *worker, const struct message_start *start);
void acceptor_stop(struct worker *worker);

/* Call this a few times a second. It rereads the descriptor limit, and tells the other workers that
 * this one is still accepting. */
void acceptor_tick(struct worker *worker);

/* Closes this worker's copies of the listening sockets. With `inherited_only`, it closes only those
 * that the broker inherited, which stay open for the next broker. */
void acceptor_close(struct worker *worker, bool inherited_only);

/* True when so few descriptors are left that they are kept for short requests, and new streams
 * should be shed. */
bool acceptor_is_nearly_full(const struct worker *worker);
