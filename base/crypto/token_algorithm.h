/* The algorithms that sign tokens, and the keys that each one needs. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>
#include <stddef.h>

/* For messages. */
#define TOKEN_ALGORITHM_NAMES "HS, RS, PS or ES at 256, 384 or 512, or EdDSA"
/* The largest `number_bytes`, which is that of P-521. */
#define ECDSA_MAX_NUMBER_BYTES 66

enum key_family {
    FAMILY_HMAC,
    FAMILY_RSA,
    FAMILY_ECDSA,
    FAMILY_EDDSA,
};

struct algorithm {
    const char *name;
    enum key_family family;
    const char *digest; /* OpenSSL's name; NULL for EdDSA */
    size_t digest_bytes;
    bool uses_pss;
    const char *curve;     /* as a JSON Web Key names it; NULL if there is none, or a choice */
    size_t number_bytes;   /* for ECDSA: the size of a coordinate, and of half of a signature */
    const char *wrong_key; /* what to say of a public key of another kind */
};

/* Returns NULL for an algorithm that is not supported, such as "none". */
const struct algorithm *token_algorithm_find(const char *name);
/* The usual algorithm for a public or private key, or NULL if no algorithm takes it. */
const struct algorithm *token_algorithm_for_key(const EVP_PKEY *key);

/* True if the key is of the kind that the algorithm takes, whatever its strength. */
bool token_algorithm_takes(const struct algorithm *algorithm, const EVP_PKEY *key);
/* Returns NULL, or why the key is of the wrong kind or too weak, such as "is not an RSA key". */
const char *token_algorithm_key_error(const struct algorithm *algorithm, const EVP_PKEY *key);

/* Sets the padding on a context that has been initialised for signing or verifying. */
bool token_algorithm_set_padding(const struct algorithm *algorithm, EVP_PKEY_CTX *context);
