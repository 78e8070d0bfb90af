/* Reads certificates and keys from PEM text in memory. Nothing here opens a file or asks for a
 * passphrase. Each function that returns a string returns NULL on success, or else what is wrong,
 * such as "holds a damaged certificate". */
#pragma once

#include "base/util/text.h"

#include <openssl/ssl.h>
#include <openssl/x509.h>

bool pem_has_marker(struct text pem, struct text marker);

/* Reads every certificate, in order. Fails if there is none. */
const char *pem_read_certificates(struct text pem, STACK_OF(X509) * *out);
/* Reads a public key, or takes the public key from a certificate. */
const char *pem_read_public_key(struct text pem, EVP_PKEY **out);
/* Reads a private key, which must be the certificate's. */
const char *pem_read_key_of(const X509 *certificate, struct text pem, EVP_PKEY **out);

/* These install a certificate with its chain, and the matching private key. Call them in this
 * order. */
const char *pem_use_chain(SSL_CTX *context, struct text pem);
const char *pem_use_key(SSL_CTX *context, struct text pem);
