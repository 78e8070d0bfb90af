/* Loads a JSON Web Key Set (RFC 7517) into a set of token keys.
 *
 * Identity providers also publish encryption keys and keys for other algorithms in the same file.
 * Those are skipped. Loading fails with bad_config if a key that we would use is damaged or weak,
 * or if the file has no usable key. */
#pragma once

#include "base/crypto/token_keys.h"

/* On failure, some of the keys may already have been added. */
bool jwks_load(struct token_keys *key_set, const struct config_file *file, struct error *error);
