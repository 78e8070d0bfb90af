/* Reads a JSON Web Key Set (RFC 7517) into a keyring.
 *
 * Identity providers publish keys for encryption and for other algorithms in the same set: those
 * are skipped. A key that we would use but that is damaged or weak fails the whole file with
 * bad_config, and so does a set with nothing to use. */
#pragma once

#include "base/crypto/token_keys.h"

/* On failure the ring may have gained some of the keys. */
bool jwks_load(struct token_keys *ring, const struct config_file *file, struct error *error);
