/* Finds the problems that a valid configuration will meet on this machine. Only --check uses it. */
#pragma once

#include "base/config/config.h"

/* Calls `warn` with a sentence for each, which starts with the key's name. It forks, so call it
 * before any thread starts. */
void deployment_find_warnings(const struct config *config, void (*warn)(const char *sentence));
