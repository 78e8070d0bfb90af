/* The part of the master that serves operators: the admin and publish sockets, the status page and
 * metrics, the totals over all workers, and the audit that finds leaked streams.
 *
 * It reads the workers' stream tables from shared memory, so it can answer even when a worker
 * hangs. What it needs from the rest of the master is in master_api.h. */
#pragma once

#include "admin/master_api.h"
#include "base/config/config.h"

#include <sys/types.h>

struct event_base;
struct admin;
struct record;

/* Non-blocking listening sockets, or -1 for one that is not configured. The caller keeps ownership
 * of them. */
struct admin_sockets {
    int admin_fd, publish_fd, http_fd;
};

/* Borrows `config` until the next admin_configure. No connection is accepted before admin_start.
 * Returns NULL and sets `error` on failure. */
struct admin *admin_new(struct event_base *base, const struct config *config,
                        const struct master_api *master, const struct admin_sockets *sockets,
                        struct error *error);
void admin_start(struct admin *admin);
void admin_configure(struct admin *admin, const struct config *config);
/* Call this when a fetched key set has changed. */
void admin_keys_changed(struct admin *admin);
/* Writes the replies that can be written without blocking, and frees everything. Every completion
 * that was passed to the master must have been called by now. */
void admin_free(struct admin *admin);

/* Call this when master_api.is_congested has become false: waiting publishers then continue. */
void admin_resume(struct admin *admin);

/* Handles a request of the HTTP API, which the worker with this serial has sent as a COMMAND
 * message. Returns false if the message is malformed. */
bool admin_handle_command(struct admin *admin, uint64_t serial, struct text message);

/* Counts a stored event towards the rates of its publisher and its topics' prefixes. */
void admin_count_event(struct admin *admin, const struct record *event);

/* Marks the broker as stopping, which `health` reports. With `stop_accepting`, new clients are left
 * in the sockets' listen queues for the next broker to accept. */
void admin_drain(struct admin *admin, bool stop_accepting);

/* Registers a worker that has just been started. Borrows its stream table until
 * admin_worker_ended. */
void admin_worker_started(struct admin *admin, size_t worker_slot, pid_t pid, uint64_t serial,
                          const struct stream_table *stream_table);
/* Call this once a worker has been reaped. Its live streams end with the reason worker_died, and
 * its counters are added to the totals. Takes ownership of the stream table, and destroys it once
 * those streams have been reported to `watch` clients. */
void admin_worker_ended(struct admin *admin, size_t worker_slot, struct stream_table *stream_table);

/* Writes a status line for the service manager, such as "1200 streams, 3 stuck, 2 workers". */
void admin_summary(struct admin *admin, char *out, size_t size);

/* The rest is for upgrades. */

/* Which requests wait, unread, for the next master. */
enum admin_hold {
    HOLD_NOTHING,
    HOLD_COMMANDS, /* all but publishes */
    HOLD_EVERYTHING,
};

void admin_hold(struct admin *admin, enum admin_hold hold);
/* True if no request of a kind that is held is still under way, apart from `upgrade` itself. */
bool admin_is_idle(const struct admin *admin);

/* See base/os/handover.h. Register the old workers with admin_worker_started before restoring.
 * *upgrade_command is set if a client is waiting for the reply to `upgrade`. */
void admin_save(struct admin *admin, struct buffer *out);
bool admin_restore(struct admin *admin, struct binary_reader *in,
                   struct completion *upgrade_command);
