/* A key that signs tokens. A function that fails has printed the reason on standard error. */
#pragma once

#include "base/util/buffer.h"

#include <openssl/types.h>

/* Initialise it to zero. */
struct token_signer {
    const char *alg;
    struct buffer secret; /* for HMAC */
    EVP_PKEY *private_key;
};

/* Each loads the key. If `alg` is NULL, a secret uses HS256 and a private key uses the algorithm
 * that fits its type. */
bool token_signer_use_secret(struct token_signer *signer, const char *alg, struct text secret);
bool token_signer_read_secret(struct token_signer *signer, const char *alg, const char *path);
bool token_signer_read_private_key(struct token_signer *signer, const char *alg, const char *path);

/* Signs the contents of `token`, and appends a dot and the signature. */
bool token_signer_sign(const struct token_signer *signer, struct buffer *token);

void token_signer_free(struct token_signer *signer);
