/* A key that signs tokens. A call that fails has said why on standard error. */
#pragma once

#include "base/util/buffer.h"

#include <openssl/types.h>

/* Starts as all zeros. */
struct signer {
    const char *alg;
    struct buffer secret; /* for HMAC */
    EVP_PKEY *private_key;
};

/* `alg` may be NULL, for HS256 or for the algorithm that the key implies. */
bool signer_use_secret(struct signer *signer, const char *alg, struct text secret);
bool signer_read_secret(struct signer *signer, const char *alg, const char *path);
bool signer_read_private_key(struct signer *signer, const char *alg, const char *path);

/* Appends a dot and the signature of what `token` holds. */
bool signer_sign(const struct signer *signer, struct buffer *token);

void signer_free(struct signer *signer);
