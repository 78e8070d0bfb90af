/* The master's side of history: it orders publications, alone or through Redis, writes and trims
 * the event log, and remembers keys, finished topics, waits and revocations. */
#pragma once

#include "base/config/config.h"
#include "base/model/publication.h"
#include "base/model/revocations.h"
#include "base/model/status.h"
#include "base/model/stream_filter.h"
#include "base/os/completion.h"

struct event_base;
struct publisher;

struct publisher_hooks {
    void *context;
    /* The log has grown or been trimmed: wake the workers. Comes before the acknowledgements. */
    void (*changed)(void *context);
    /* No longer congested. */
    void (*relieved)(void *context);
    /* A revocation is stored, from this node or another: tell the workers, end the subject's
     * streams, then call `completion`, unless its `done` is NULL. */
    void (*revoked)(void *context, const struct revocation *revocation,
                    struct completion completion);
    /* Another node was told to close these streams. */
    void (*close)(void *context, const struct stream_filter *filter);
};

/* Creates, locks and recovers the history folder, blocking meanwhile. Fails, having changed
 * nothing, if another broker holds it or its format is unknown. Starts a thread, so block the
 * signals and drop privileges first. Borrows the config until the next publisher_configure. */
struct publisher *publisher_open(struct event_base *base, const struct config *config,
                                 const struct publisher_hooks *hooks, struct error *error);
/* The parts of a config that config_load cannot judge. Opens no connection. */
bool publisher_check_config(const struct config *config, struct error *error);
void publisher_configure(struct publisher *publisher, const struct config *config);
/* Commits, syncs, and calls every completion that is still owed. */
void publisher_close(struct publisher *publisher);

/* For log_reader_open: neither lets a worker write, nor holds the folder's lock. Close-on-exec. */
int publisher_log_descriptor(const struct publisher *publisher);
int publisher_history_descriptor(const struct publisher *publisher);

/* Checks and copies the publication. Those submitted in one turn of the loop are written together,
 * in order. */
void publisher_submit(struct publisher *publisher, const struct publication *publication,
                      struct completion completion);
/* While true, sources should stop reading; what they have already read is still taken. */
bool publisher_is_congested(const struct publisher *publisher);
/* True if no completion is owed. */
bool publisher_is_idle(const struct publisher *publisher);

/* Stores a revocation, then hands `completion` to the `revoked` hook; or fails it. */
void publisher_revoke(struct publisher *publisher, struct text subject, uint64_t for_ms,
                      struct completion completion);
void publisher_each_revocation(struct publisher *publisher,
                               void (*visit)(void *context, const struct revocation *),
                               void *context);

/* Passes a close by topic or subject to the other nodes. A single node succeeds at once. */
void publisher_relay_close(struct publisher *publisher, const struct stream_filter *filter,
                           struct completion completion);

void publisher_status(struct publisher *publisher, struct history_status *out);
/* As `list_topics` in struct master_api. */
void publisher_list_topics(struct publisher *publisher, struct text prefix, struct text after,
                           size_t limit, topic_visitor *visit, void *context);
