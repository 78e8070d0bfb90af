/* The table of admin commands. To add a command, add a row in table.c, and any new field to
 * REQUEST_FIELDS in admin/protocol/request.h. */
#pragma once

#include "admin/protocol/reply_queue.h"
#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

struct command {
    const char *name;
    uint32_t fields, required; /* the allowed and the required fields, as masks of FIELD_BIT */
    /* A publishing command is allowed on the publish socket, and may run while earlier publishing
     * commands of the same connection are unanswered. Any other command starts only when all
     * earlier ones are answered, and is answered before the next one starts. */
    bool is_publishing;

    /* Exactly one of these three is set. `execute` passes the command to the master, which finishes
     * `reply` at once or later. `create_job` returns a job that builds the reply in slices. On
     * failure they return false or NULL, and set the request's error. */
    bool (*execute)(struct admin *admin, struct admin_request *request, struct reply *reply);
    struct job *(*create_job)(struct admin *admin, struct admin_request *request);
    bool is_watch;
};

/* Returns the request's command, after checking that the request has the right fields for it. On
 * failure, returns NULL and sets the request's error. */
const struct command *command_find(struct admin_request *request, bool is_publish_socket);
