/* Confines a worker, for good, to the system calls that serving subscribers needs. */
#pragma once

#include "base/util/error.h"

/* Call once every library is initialised. `history_fd` is the folder from which log segments may
 * still be opened, read-only. */
bool sandbox_enter(int history_fd, struct error *error);
