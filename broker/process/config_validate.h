/* Loads a configuration and checks that it is usable. Start-up, reloads and --check all use this.
 *
 * Besides parsing the file, these functions load the certificates, the token keys and the Redis
 * settings, and look up the user, so that no worker is given a configuration that it would refuse.
 * They block, change nothing, and are safe on any thread. */
#pragma once

#include "base/config/config.h"

/* Like config_load and config_reload, with the additional checks. */
struct config *config_validate_load(const struct config_input *input, struct error *error);
struct config *config_validate_reload(const struct config *current, struct error *error);
