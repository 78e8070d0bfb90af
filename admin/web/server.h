/* The HTTP server at admin.http. It serves /metrics, the status page, and the JSON that the page
 * reads. It is read-only and has no authentication. */
#pragma once

#include <stdbool.h>

struct admin;
struct web_server;

/* Borrows `fd`. No connection is accepted before web_server_set_accepting. Returns NULL if memory
 * runs out. */
struct web_server *web_server_new(struct admin *admin, int fd);

/* These two do nothing if `server` is NULL, as it is when admin.http is not configured. */
void web_server_free(struct web_server *server);
void web_server_set_accepting(struct web_server *server, bool is_accepting);
/* True for NULL, and if the clients that were accepted have had time to ask and be answered. */
bool web_server_is_idle(const struct web_server *server);
