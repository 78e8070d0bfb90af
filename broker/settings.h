/* The one test that a configuration passes before it is used: at start, on reload and in --check.
 */
#pragma once

#include "base/config.h"

/* As config_load, and also tries the certificates, the keys, the Redis settings and the user, so
 * that no worker is handed something that it would refuse. Blocks; changes nothing; safe on any
 * thread. */
struct config *settings_load(const char *path, struct problem *problem);
