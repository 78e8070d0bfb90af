/* Turns a request of the status page into an admin request. */
#include "admin/web/query.h"

#include "admin/commands/dispatch.h"

#include <event2/http.h>
#include <stdlib.h>

/* Anyone who reaches admin.http may ask, so its pages are smaller than the admin socket's. */
#define MAX_ROWS 1000

static bool check_limit(struct admin_request *request)
{
    size_t limit = 0;
    return admin_request_limit(request, SIZE_MAX, &limit) &&
           (limit <= MAX_ROWS || error_set(request->error, ERROR_BAD_REQUEST,
                                           "\"limit\" must be at most %d here", MAX_ROWS));
}

static struct sliced_job *create_job(struct admin *admin, const char *name, struct text fields,
                                     struct error *error)
{
    struct buffer scratch = {0};
    struct admin_request request;
    const struct command_spec *command = admin_request_parse(&request, fields, &scratch, error)
                                             ? admin_request_command(&request, text_from(name))
                                             : NULL;
    bool is_valid =
        command && admin_request_check_fields(&request, command) && check_limit(&request);
    struct sliced_job *job = is_valid ? command_create_job(admin, command, &request) : NULL;
    buffer_free(&scratch);
    return job;
}

struct sliced_job *web_query_create_job(struct admin *admin, const char *name, const char *query,
                                        struct error *error)
{
    size_t length;
    char *fields = evhttp_uridecode(query && query[0] ? query : "{}", 0, &length);
    if (!fields) {
        error_set(error, ERROR_UNAVAILABLE, "the broker is out of memory");
        return NULL;
    }
    struct sliced_job *job = create_job(admin, name, (struct text){fields, length}, error);
    free(fields);
    return job;
}
