/* Certificates and keys from PEM text in memory. Nothing here opens a file or asks for a
 * passphrase. Each reader returns NULL, or what is wrong, as in "holds no certificate". */
#pragma once

#include "base/util/text.h"

#include <openssl/ssl.h>
#include <openssl/x509.h>

bool pem_has_marker(struct text pem, struct text marker);

/* Every certificate, in order: at least one. */
const char *pem_read_certificates(struct text pem, STACK_OF(X509) * *out);
/* A public key, or the key of a certificate. */
const char *pem_read_public_key(struct text pem, EVP_PKEY **out);

/* Give a context its own certificate with its chain, and then the matching key. */
const char *pem_use_chain(SSL_CTX *context, struct text pem);
const char *pem_use_key(SSL_CTX *context, struct text pem);
