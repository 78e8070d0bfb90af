/* Permanently confines the outgoing process to what name lookups and HTTP requests need. */
#pragma once

#include "base/util/error.h"

/* Call this after libcurl is loaded. */
bool outgoing_sandbox_enter(struct error *error);

/* A number that changes when a file that the sandbox allows, such as /etc/resolv.conf, is replaced
 * by another. The permission stays with the old file, so only a new process can read the new one.
 */
uint64_t outgoing_sandbox_files_version(void);
