/* The one test that a configuration passes before it is used: at start, on reload and in --check.
 *
 * Beyond reading it, these try the certificates, the keys, the Redis settings and the user, so that
 * no worker is handed something that it would refuse. They block, change nothing, and are safe on
 * any thread. */
#pragma once

#include "base/config/config.h"

/* As config_load and config_reload. */
struct config *config_validate_load(const char *path, struct error *error);
struct config *config_validate_reload(const struct config *current, struct error *error);
