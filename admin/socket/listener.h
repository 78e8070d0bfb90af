/* Accepts connections on the admin socket or the publish socket. Each socket has its own connection
 * limit, so publishers cannot lock an operator out. */
#pragma once

#include <stdbool.h>

struct admin;
struct admin_listener;

/* Borrows `fd`. Returns NULL if memory runs out. */
struct admin_listener *admin_listener_new(struct admin *admin, int fd, bool is_publish_socket);

/* These three do nothing if `listener` is NULL, as it is for a socket that is not configured. */
void admin_listener_free(struct admin_listener *listener);
void admin_listener_set_accepting(struct admin_listener *listener, bool is_accepting);
void admin_listener_resume(struct admin_listener *listener);

/* Returns NULL for NULL. */
struct admin_connections *admin_listener_connections(struct admin_listener *listener);
