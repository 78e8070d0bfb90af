/* Decides where ssectl tail connects and which path and query it requests. */
#pragma once

#include "admin/ssectl/client/command_line.h"
#include "admin/ssectl/client/http_get.h"

#include <jansson.h>

/* True if the command line has no URL, so that the broker is found through its admin socket. */
bool tail_url_is_local(const struct command_line *command_line);

/* Asks the local broker for a pass. Returns its reply, which is a refusal from release 1. Returns
 * NULL after setting `error` if the broker cannot be reached, or if it no longer listens at
 * `endpoint`: whoever has that address now could use the pass on the broker's other listeners. */
json_t *tail_url_fetch_pass(const struct command_line *command_line,
                            const struct http_endpoint *endpoint, struct error *error);

/* Fills in the endpoint from the command line. If that has no URL, asks the local broker where it
 * listens. Prints its own errors. */
enum status tail_url_resolve(struct http_endpoint *endpoint,
                             const struct command_line *command_line);

/* --url is either a subscription's whole URL, or the broker's address with its base_path, as for
 * the other commands. Call this when the first has proved wrong: it appends /events to the path.
 * Returns false if there is no --url, or if the path already ends so. */
bool tail_url_use_as_base_path(struct http_endpoint *endpoint,
                               const struct command_line *command_line);
