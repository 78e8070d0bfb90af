/* What the admin side needs from the master. Texts are borrowed for the length of a call. */
#pragma once

#include "base/model/publication.h"
#include "base/model/status.h"
#include "base/os/completion.h"
#include "shm/ipc/messages.h"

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
