/* The master's end of presence for each worker, which is known by its serial number. It applies the
 * workers' reports to the roster, and sends each worker the snapshots and changes of the topics
 * that it watches. A worker that reads too slowly misses changes, and gets a snapshot instead. */
#pragma once

#include "broker/presence/roster.h"
#include "shm/ipc/channel.h"

struct worker_links;

struct worker_finder {
    /* NULL if the worker has gone. */
    struct channel *(*channel)(void *context, uint64_t serial);
    void *context;
};

/* Borrows the roster. Returns NULL on failure. */
struct worker_links *worker_links_new(struct event_base *base, struct roster *roster,
                                      struct worker_finder finder);
/* Free the roster first. Does nothing for NULL. */
void worker_links_free(struct worker_links *links);

/* Asks a worker that has served under an earlier master for a full report. */
void worker_links_ask_for_report(struct worker_links *links, uint64_t serial);
/* True while such a report is incomplete. */
bool worker_links_await_reports(const struct worker_links *links);
/* The worker's streams have ended with it. */
void worker_links_remove(struct worker_links *links, uint64_t serial);

/* Takes the body of MESSAGE_PRESENCE. Returns false if it is malformed, or if memory runs out. */
bool worker_links_handle_message(struct worker_links *links, uint64_t serial, struct text body);
void worker_links_send_change(struct worker_links *links, const struct roster_change *change);

/* Snapshots wait while the links are held, because the roster is incomplete. */
void worker_links_hold(struct worker_links *links, bool is_held);
