/* Runs HTTP requests on libcurl's multi interface, and sends each response to the master. The
 * master limits how many there are at once. */
#pragma once

#include "shm/ipc/outgoing_messages.h"

struct transfers;

/* Borrows both arguments. Returns NULL if memory runs out. */
struct transfers *transfers_new(struct event_base *base, struct channel *master);
/* Does nothing for NULL. */
void transfers_free(struct transfers *transfers);

/* Applies to later requests. Returns false if memory runs out. */
bool transfers_configure(struct transfers *transfers, const struct message_settings *settings);

/* Copies the request. The master gets exactly one response for it, even if it cannot start. */
void transfers_start(struct transfers *transfers, const struct message_request *request);
