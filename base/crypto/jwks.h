/* Loads a JSON Web Key Set (RFC 7517) into a set of token keys.
 *
 * A key that cannot be used is skipped, because one old or weak key in a provider's set must not
 * stop every login. Loading fails with bad_config if the file has no usable key. */
#pragma once

#include "base/crypto/token_keys.h"

/* Every worker loads the same set as the master, so only the master logs. */
enum jwks_logging {
    JWKS_SILENT,
    JWKS_LOG_SKIPPED_KEYS,
};

/* On failure, some of the keys may already have been added. */
bool jwks_load(struct token_keys *key_set, const struct config_file *file,
               enum jwks_logging logging, struct error *error);
/* The same for a set that an issuer publishes, in which shared secrets are skipped. */
bool jwks_load_fetched(struct token_keys *key_set, const char *issuer, struct text json,
                       enum jwks_logging logging, struct error *error);
