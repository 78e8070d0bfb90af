/* Runs an admin command for the status page. The query of the URL is the command's fields as a
 * percent-encoded JSON object, so they are checked by the same code as on the admin socket. */
#pragma once

#include "admin/streams/sliced_jobs.h"

/* `name` must be a command that only reads. `query` may be NULL. Returns the job that builds the
 * reply, or else NULL and sets `error`. */
struct sliced_job *web_query_create_job(struct admin *admin, const char *name, const char *query,
                                        struct error *error);
