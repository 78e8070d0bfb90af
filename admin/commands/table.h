/* The commands of the admin socket, in one table. */
#pragma once

#include "admin/protocol/reply_queue.h"
#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

struct command {
    const char *name;
    uint32_t fields, required; /* FIELD_BITs */
    /* It may overlap others of its kind, and is allowed on the publish socket. Any other command
     * begins when all before it are done, and ends before the next begins. */
    bool is_publishing;

    /* One of these three is set. A failure, false or NULL, is in the call's problem. */
    bool (*execute)(struct admin *admin, struct admin_request *request, struct reply *reply);
    struct job *(*create_job)(struct admin *admin, struct admin_request *request);
    bool is_watch;
};

/* The call's command, its fields checked; or NULL, with the call's problem. */
const struct command *command_find(struct admin_request *request, bool is_publish_socket);
