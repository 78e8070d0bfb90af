/* What the admin side needs from the master. Texts are borrowed for the length of a call. */
#pragma once

#include "base/model/publication.h"
#include "shm/ipc/messages.h"

/* How an operation that takes time reports back: exactly once, perhaps before its call returns.
 * `problem` is NULL on success. `owner` outlives the operation; `tag` is the owner's to use. */
struct outcome {
    const struct error *error;
    struct text id; /* of a publish or finish */
    uint64_t count; /* of streams closed */
};

struct completion {
    void (*done)(void *owner, uint64_t tag, const struct outcome *outcome);
    void *owner;
    uint64_t tag;
};

struct history_status {
    uint64_t published; /* events appended to this node's log since the start */
    uint64_t events, bytes, oldest_age_ms;
    const char *error;    /* why publishing does not work now, or NULL */
    bool is_sync_overdue; /* the periodic one; publishing goes on without it */
    struct {
        bool enabled, connected;
        uint64_t lag_events; /* in Redis, but not yet in this node's log */
        uint64_t lag_ms;     /* since this node last knew that it had everything */
        uint64_t reconnects;
    } redis;
};

struct topic_status {
    struct text topic;
    uint64_t events; /* retained */
    double rate;     /* events a second, of late */
    bool finished;
};

typedef void topic_visitor(void *context, const struct topic_status *status);

struct master_api {
    void *context;

    /* Checks the publication, too. */
    void (*publish)(void *context, const struct publication *publication,
                    struct completion completion);
    /* While true, take no more publishes; admin_resume says when to go on. */
    bool (*is_congested)(void *context);

    /* `serial` names the worker if the choice is by handle. */
    void (*close)(void *context, uint64_t serial, const struct stream_filter *filter,
                  struct completion completion);
    void (*revoke)(void *context, struct text subject, uint64_t for_ms,
                   struct completion completion);
    void (*reload)(void *context, struct completion completion);

    /* Tells a worker to release a leaked stream. */
    void (*repair)(void *context, uint64_t serial, struct stream_handle handle);

    void (*history_status)(void *context, struct history_status *out);
    /* Visits, in byte order, up to `limit` of the topics with something retained that start with
     * `prefix` and sort after `after`. */
    void (*list_topics)(void *context, struct text prefix, struct text after, size_t limit,
                        topic_visitor *visit, void *visit_context);
};
