/* Tells a vanished peer from one that only does not read, by asking the kernel about a connection
 * now and then while it has bytes in flight. A write costs no system call here.
 *
 * TCP_USER_TIMEOUT would find the vanished peer too, but it also kills a live one whose window is
 * closed, and it cannot say that a stream is stuck before it is ended. */
#pragma once

#include "worker/net/connection.h"

/* After each write. True if that has set `peer_check_ms`. */
bool dead_peer_note_write(struct connection *connection, bool was_blocked, size_t bytes);

/* At `peer_check_ms`: updates it, `wait` and `progress_ms`. Returns the reason to close, if any. */
enum end_reason dead_peer_check(struct connection *connection, uint64_t now_ms);
