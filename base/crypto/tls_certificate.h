/* A listener's certificate with its chain and private key, and the choice among several by SNI. */
#pragma once

#include "base/config/config.h"

#include <openssl/ssl.h>

#define TLS_CERTIFICATE_KEY_BYTES 64

struct tls_certificate {
    X509 *leaf;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
    int64_t valid_from, valid_until; /* the leaf's validity, in seconds of Unix time */
};

/* Writes the configuration key of a listener's certificate, such as "listen[0].tls" for index 0 and
 * "listen[0].tls.certificates[0]" for index 1. */
void tls_certificate_key(size_t listener, size_t index, char out[TLS_CERTIFICATE_KEY_BYTES]);

/* Parses a pair of files, and checks that the key is the certificate's. It opens no file. On
 * failure it leaves *out empty, and sets a bad_config error that names `key` and the file. */
bool tls_certificate_load(struct tls_certificate *out, const struct config_certificate *files,
                          const char *key, struct error *error);
void tls_certificate_free(struct tls_certificate *certificate);

/* Gives a connection the certificates for the name that its client asks for. Those that list the
 * name itself are preferred to wildcards. If none has the name, it gets the first. */
bool tls_certificates_choose(SSL *tls, const struct tls_certificate *certificates, size_t count,
                             struct text name);
