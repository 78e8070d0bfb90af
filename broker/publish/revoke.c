/* A reply has two parts, which run at the same time: the workers' answers and the save. */
#include "broker/publish/revoke.h"

#include "base/os/degradation.h"
#include "base/util/clock.h"

#include <stdlib.h>

struct pending_reply {
    struct pending_reply *next; /* in one of the revoker's lists */
    struct completion completion;
    int parts_left;
    uint64_t closed;
    struct error error;
};

static void finish_part(struct pending_reply *reply)
{
    if (--reply->parts_left > 0)
        return;
    struct outcome outcome = {.error = reply->error.code ? &reply->error : NULL,
                              .count = reply->closed};
    completion_call(reply->completion, &outcome);
    free(reply);
}

static void on_streams_closed(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    struct pending_reply *reply = owner;
    reply->closed = outcome->count;
    if (outcome->error && !reply->error.code)
        reply->error = *outcome->error;
    finish_part(reply);
}

static void start_save(struct revoker *revoker);

static void on_saved(void *context, int errnum)
{
    struct revoker *revoker = context;
    while (revoker->saving) {
        struct pending_reply *reply = revoker->saving;
        revoker->saving = reply->next;
        if (errnum)
            error_set(&reply->error, ERROR_STORAGE_FULL,
                      "the revocation is in force, but would not survive a restart: cannot write "
                      "to history.dir: %s",
                      strerror(errnum));
        finish_part(reply);
    }
    revoker->is_saving = false;
    start_save(revoker);
}

static void start_save(struct revoker *revoker)
{
    if (revoker->is_saving || !revoker->needs_save)
        return;
    revoker->is_saving = true;
    revoker->needs_save = false;
    revoker->saving = revoker->unsaved;
    revoker->unsaved = NULL;
    state_file_save(&revoker->tables->state_file, on_saved, revoker);
}

static void fail_without_room(struct completion completion)
{
    struct error error;
    error_set(&error, ERROR_UNAVAILABLE,
              "no room for another revocation: at most %d can be in force", REVOCATIONS_MAX);
    degradation_report(DEGRADED_REVOCATIONS_FULL, "at most %d can be in force", REVOCATIONS_MAX);
    completion_fail(completion, &error);
}

bool revoke_prepare(const struct revoker *revoker, struct text subject, uint64_t for_ms,
                    struct revocation *out, struct completion completion)
{
    const struct revocations *revocations = &revoker->tables->revocations;
    uint64_t now_us = clock_wall_us();
    *out = (struct revocation){subject, now_us, now_us / 1000 + for_ms};
    if (revocations->table.count < REVOCATIONS_MAX ||
        revocations_refuse(revocations, subject, 0, now_us / 1000))
        return true;
    fail_without_room(completion);
    return false;
}

void revoke_apply(struct revoker *revoker, const struct revocation *revocation,
                  struct completion completion)
{
    static const struct error no_memory = {ERROR_UNAVAILABLE, "out of memory"};
    struct pending_reply *reply = completion.done ? malloc(sizeof *reply) : NULL;
    struct revocation stored = *revocation;
    enum revocation_result result = publish_tables_add_revocation(revoker->tables, &stored);
    if (result == REVOCATION_NO_ROOM) {
        free(reply);
        if (revoker->tables->revocations.table.count >= REVOCATIONS_CAPACITY)
            fail_without_room(completion);
        else
            completion_fail(completion, &no_memory);
        return;
    }
    if (result == REVOCATION_KNOWN && !completion.done)
        return;

    if (reply) {
        *reply = (struct pending_reply){
            .next = revoker->unsaved, .completion = completion, .parts_left = 2};
        revoker->unsaved = reply;
    }
    revoker->needs_save = true;
    close_handler_call(revoker->close_streams, (struct close_request){.revocation = &stored},
                       reply ? (struct completion){on_streams_closed, reply, 0} : NO_COMPLETION);
    start_save(revoker);
    if (!reply)
        completion_fail(completion, &no_memory);
}
