/* Starts the commands of base/commands/table.c, for the admin sockets and for the HTTP API. */
#pragma once

#include "admin/protocol/reply_queue.h"
#include "admin/protocol/request.h"
#include "admin/streams/sliced_jobs.h"

/* A command whose reply a job is still building. All zeros means that there is none. */
struct running_command {
    struct sliced_job *job;
    struct reply *reply;
};

/* Starts any command but `watch`, which belongs to a connection. The reply is finished at once or
 * later. On failure, returns false and sets the request's error; the caller then finishes the
 * reply. `running` must be empty, and must stay in place until the reply is finished. */
bool command_start(struct admin *admin, const struct command_spec *command,
                   struct admin_request *request, struct reply *reply,
                   struct running_command *running);

/* Stops the job, if there is one. Call this after reply_queue_abandon. */
void command_cancel(struct running_command *running);

/* For a caller that runs the job itself. The command must be one that only reads. */
struct sliced_job *command_create_job(struct admin *admin, const struct command_spec *command,
                                      struct admin_request *request);
