/* A revocation is saved on the delete thread, so a copy is kept until the save has finished. */
#include "broker/publish/revoke.h"

#include "base/os/logging.h"

#include <stdlib.h>

struct pending_revocation {
    struct revoker *revoker;
    struct completion completion;
    struct revocation revocation;
    char subject[];
};

static void on_saved(void *context, int errnum)
{
    struct pending_revocation *pending = context;
    pending->revoker->pending_saves--;
    /* Close the streams even if the save failed: a full disk must not keep the subject connected.
     */
    close_handler_call(pending->revoker->close_streams,
                       (struct close_request){.revocation = &pending->revocation},
                       errnum ? NO_COMPLETION : pending->completion);
    if (errnum) {
        struct error error;
        error_set(&error, ERROR_STORAGE_FULL,
                  "the revocation is in force, but would not survive a restart: cannot write to "
                  "history.dir: %s",
                  strerror(errnum));
        completion_fail(pending->completion, &error);
    }
    free(pending);
}

void revoke_apply(struct revoker *revoker, const struct revocation *revocation,
                  struct completion completion)
{
    struct pending_revocation *pending = malloc(sizeof *pending + revocation->subject.length);
    enum revocation_result result =
        pending ? publish_tables_add_revocation(revoker->tables, revocation) : REVOCATION_NO_ROOM;
    if (result == REVOCATION_NO_ROOM) {
        struct error error;
        error_set(&error, ERROR_UNAVAILABLE,
                  "no room for another revocation: at most %d can be in force", REVOCATIONS_MAX);
        logging_warning("%s", error.message);
        completion_fail(completion, &error);
    }
    if (result == REVOCATION_NO_ROOM || (result == REVOCATION_KNOWN && !completion.done)) {
        free(pending);
        return;
    }
    *pending = (struct pending_revocation){revoker, completion, *revocation};
    pending->revocation.subject = text_copy(pending->subject, revocation->subject);
    revoker->pending_saves++;
    state_file_save(&revoker->tables->state_file, on_saved, pending);
}
