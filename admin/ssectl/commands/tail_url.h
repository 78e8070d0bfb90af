/* Decides where ssectl tail connects and which path and query it requests. */
#pragma once

#include "admin/ssectl/client/command_line.h"
#include "admin/ssectl/client/http_get.h"

/* Fills in the endpoint from the command line. If that has no URL, asks the local broker where it
 * listens. Prints its own errors. */
enum status tail_url_resolve(struct http_endpoint *endpoint,
                             const struct command_line *command_line);
