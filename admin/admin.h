/* The operator's side of the master: the admin sockets, the status page, the books and the audit.
 * It reads workers' slabs, so it answers whatever state the workers are in. */
#pragma once

#include "admin/master_api.h"
#include "base/config/config.h"

#include <sys/types.h>

struct event_base;
struct admin;

/* Listening and non-blocking; -1 for one that is not configured. They stay the caller's. */
struct admin_sockets {
    int admin_fd, publish_fd, http_fd;
};

/* Borrows the config until the next admin_configure. It accepts nobody until admin_start. */
struct admin *admin_new(struct event_base *base, const struct config *config,
                        const struct master_api *master, const struct admin_sockets *sockets,
                        struct error *error);
void admin_start(struct admin *admin);
void admin_configure(struct admin *admin, const struct config *config);
/* Writes what replies it can without waiting. Every completion must have been called. */
void admin_free(struct admin *admin);

/* The host is no longer congested. */
void admin_resume(struct admin *admin);

/* The broker is stopping: health says so. With `stop_accepting`, new clients wait in the sockets'
 * queues for the next broker. */
void admin_drain(struct admin *admin, bool stop_accepting);

/* A worker has been started in `seat`. Borrows the slab until admin_worker_ended. */
void admin_worker_started(struct admin *admin, size_t worker_slot, pid_t pid, uint64_t serial,
                          const struct stream_table *stream_table);
/* It has been reaped: its live streams end as worker_died, and its counters are folded in. Takes
 * over the slab, and destroys it once watchers have been told of those streams. */
void admin_worker_ended(struct admin *admin, size_t worker_slot, struct stream_table *stream_table);

/* One line for the service manager, such as "1200 streams, 3 stuck, 2 workers". */
void admin_summary(struct admin *admin, char *out, size_t size);
