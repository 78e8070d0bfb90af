/* Loads a configuration and checks that it is usable. Start-up, reloads and --check all use this.
 *
 * Besides parsing the file, these functions load the certificates, the token keys and the Redis
 * settings, and look up the user, so that no worker is given a configuration that it would refuse.
 * They block, change nothing, and are safe on any thread. */
#pragma once

#include "base/config/config.h"

/* Like config_load_input, config_reload and config_replace_files, with the additional checks. Only
 * a reload refuses an expired certificate: refusing to start would take down the other listeners.
 */
struct config *config_validate_load(const struct config_input *input, struct error *error);
struct config *config_validate_reload(const struct config *current, struct error *error);
struct config *config_validate_renew(const struct config *current,
                                     const struct config_named_file *replacements,
                                     struct error *error);

/* For a config from one of those. Returns false if a listener's certificate has expired, and sets a
 * bad_config error that names it. It does not block. */
bool config_validate_expiry(const struct config *config, struct error *error);
