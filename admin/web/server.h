/* admin.http: /metrics, the status page, and the JSON that the page reads. Nothing here changes
 * anything, and nothing asks for a password. */
#pragma once

#include <stdbool.h>

struct admin;
struct web_server;

/* Borrows `fd`, and accepts nobody yet. NULL without memory. */
struct web_server *web_server_new(struct admin *admin, int fd);

/* These two take NULL if admin.http is not configured. */
void web_server_free(struct web_server *server);
void web_server_set_accepting(struct web_server *server, bool is_accepting);
