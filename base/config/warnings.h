/* Finds the settings that are valid, but are probably mistakes. */
#pragma once

#include "base/config/config.h"

/* Calls `warn` with a sentence for each, which starts with the key's name. */
void config_find_warnings(const struct config *config, void (*warn)(const char *sentence));

/* Writes them to the log. */
void config_log_warnings(const struct config *config);
