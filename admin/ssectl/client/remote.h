/* Sends admin requests to a broker's HTTP API, for --url. */
#pragma once

#include "admin/ssectl/client/command_line.h"
#include "admin/ssectl/client/line_reader.h"
#include "base/util/error.h"

struct remote;

/* True for an http:// or https:// URL that has no user name, query or fragment. */
bool remote_url_is_valid(const char *url);

/* Borrows the command line, whose --url must be valid, and does not connect yet. Returns NULL on
 * failure. */
struct remote *remote_open(const struct command_line *command_line, struct error *error);
/* Does nothing for NULL. */
void remote_close(struct remote *remote);

/* Sends the request lines as one batch, waits for the answer, and adds a reply line for each
 * request to `replies`. If the whole batch is refused, each request gets that refusal. Returns
 * false if the broker could not be reached, or did not answer like one. */
bool remote_exchange(struct remote *remote, struct text requests, struct line_reader *replies,
                     struct error *error);
