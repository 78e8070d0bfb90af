/* Permanently confines a worker to the system calls and files that it needs to serve clients. */
#pragma once

#include "base/util/error.h"

/* Call this after every library is initialised. Afterwards, files can be opened only for reading,
 * and only in the history folder `history_fd`. */
bool sandbox_enter(int history_fd, struct error *error);
