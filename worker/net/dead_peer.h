/* Tells a peer that has vanished from one that is alive but does not read. While a connection has
 * bytes in flight, the kernel is asked about it at intervals, so a write needs no extra system
 * call.
 *
 * TCP_USER_TIMEOUT would also find a vanished peer. But it also disconnects a live peer whose
 * window is closed, and it cannot report that a stream is stuck before ending it. */
#pragma once

#include "worker/net/connection.h"

/* Call this after each write. Returns true if it has set `peer_check_ms`, so that the caller must
 * set the timer. */
bool dead_peer_note_write(struct connection *connection, bool was_blocked, size_t bytes);

/* Call this at `peer_check_ms`. It updates that time, `wait_cause` and `progress_ms`. Returns the
 * reason to close the connection, or REASON_NONE. */
enum end_reason dead_peer_check(struct connection *connection, uint64_t now_ms);
