/* The functions through which the admin side calls the rest of the master. Every text argument is
 * borrowed only for the duration of the call. */
#pragma once

#include "base/model/publication.h"
#include "base/model/readiness.h"
#include "base/model/status.h"
#include "base/os/completion.h"
#include "shm/ipc/messages.h"
#include "shm/operator_pass.h"

/* For log_reader_open and topic_reader_open. */
struct history_descriptors {
    int log, index, folder;
};

struct master_api {
    void *context;

    /* Validates the publication and publishes it. */
    void (*publish)(void *context, const struct publication *publication,
                    struct completion completion);
    /* While this returns true, no more publishes may be passed in. The master calls admin_resume
     * when they may continue. */
    bool (*is_congested)(void *context);

    /* Closes the streams that match `filter`. If the filter is by handle, `serial` identifies the
     * worker. */
    void (*close)(void *context, uint64_t serial, const struct stream_filter *filter,
                  struct completion completion);
    void (*revoke)(void *context, struct text subject, uint64_t for_ms,
                   struct completion completion);
    void (*backup)(void *context, struct text dir, struct completion completion);
    void (*reload)(void *context, struct completion completion);
    /* The outcome's `id` is the new version, and its `count` is 1 if the streams were kept. */
    void (*upgrade)(void *context, struct completion completion);

    /* Tells a worker to release a leaked stream. */
    void (*repair)(void *context, uint64_t serial, struct stream_handle handle);

    /* The revocations in force, or NULL once the master has stopped. */
    const struct revocations *(*revocations)(void *context);
    /* An issuer's fetched key set; empty if it has none. Do not keep the text. */
    struct text (*key_set)(void *context, struct text issuer);
    /* For replying to a worker. NULL if that worker has gone. Do not keep the pointer. */
    struct channel *(*worker_channel)(void *context, uint64_t serial);

    enum readiness (*readiness)(void *context);
    /* Visits the topic's members whose subjects sort after `after`, and counts all of them. */
    size_t (*list_members)(void *context, struct text topic, struct text after,
                           presence_visitor *visit, void *visit_context);

    void (*history_status)(void *context, struct history_status *out);
    /* The master keeps the descriptors. Returns false once it has closed its history. */
    bool (*history_descriptors)(void *context, struct history_descriptors *out);
    /* Writes the id of a position. Leaves `out` alone once the master has closed its history. */
    void (*format_id)(void *context, uint64_t position, char out[EVENT_ID_BYTES]);
    /* Finds the event that has an idempotency key. `topic` names its tenant, and may be absent. */
    bool (*find_key)(void *context, struct text key, struct text topic, uint64_t *position,
                     struct error *error);
    /* See operator_pass_issue. */
    bool (*issue_pass)(void *context, char out[OPERATOR_PASS_BYTES]);
    /* Has the log checked for damage; see log_reader_take_suspect. */
    void (*check_position)(void *context, uint64_t position);
};
