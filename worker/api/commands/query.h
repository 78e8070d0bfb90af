/* Reads the query of a request to /api/: the token, and for GET the command's fields. */
#pragma once

#include "base/commands/table.h"
#include "worker/http/form.h"

/* Call api_query_free whatever the result. */
struct api_query {
    struct form form;
    struct text token;  /* absent if there is none */
    struct buffer json; /* the fields, as the object that a POST would have as its body */
};

/* With a NULL `command`, the query may hold only the token. */
bool api_query_read(struct api_query *query, struct text encoded,
                    const struct command_spec *command, struct error *error);
void api_query_free(struct api_query *query);
