/* Carries the connections of an admin socket through an upgrade, with their unread input, their
 * unsent output and their `watch`. See base/os/handover.h. */
#pragma once

#include "admin/socket/connection_set.h"
#include "base/os/completion.h"
#include "base/util/binary_codec.h"

/* True if no command other than `upgrade` is waiting for its reply. Publishes count only if
 * `including_publishes` is set. */
bool admin_connections_are_idle(const struct admin_connections *connections,
                                bool including_publishes);

/* The connections must be idle. In both functions, `connections` is NULL for a socket that is not
 * configured; connections that were saved for it are closed. */
void admin_connections_save(struct admin_connections *connections, struct buffer *out);
/* Sets *upgrade_command if one of the connections is waiting for the reply to `upgrade`. */
void admin_connections_restore(struct admin_connections *connections, struct binary_reader *in,
                               struct completion *upgrade_command);
