/* Copies the master's table of revocations to each worker, as fast as that worker reads.
 *
 * The table can be larger than a channel's queue, so each worker has a cursor into it. A new worker
 * is sent REVOCATIONS_SENT when its cursor first reaches the end, and serves nobody before that. */
#pragma once

#include "broker/workers/worker_list.h"

struct revocation_sender;

/* Borrows the list. Returns NULL if out of memory. */
struct revocation_sender *revocation_sender_new(struct event_base *base,
                                                const struct worker_list *workers);
/* Does nothing for NULL. The table may have been freed already. */
void revocation_sender_free(struct revocation_sender *sender);

/* Starts sending the whole table to the new worker in this slot. */
void revocation_sender_add_worker(struct revocation_sender *sender, size_t slot,
                                  struct revocations *revocations);
/* Call this after adding to the table. */
void revocation_sender_run(struct revocation_sender *sender);
