/* Loads certificates from PEM text, and matches them against the name in a client's hello. */
#include "base/crypto/tls_certificate.h"

#include "base/crypto/pem.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <time.h>

void tls_certificate_key(size_t listener, size_t index, char out[TLS_CERTIFICATE_KEY_BYTES])
{
    if (index == 0)
        (void)snprintf(out, TLS_CERTIFICATE_KEY_BYTES, "listen[%u].tls", (unsigned)listener);
    else
        (void)snprintf(out, TLS_CERTIFICATE_KEY_BYTES, "listen[%u].tls.certificates[%u]",
                       (unsigned)listener, (unsigned)index - 1);
}

static bool read_time(const ASN1_TIME *time, int64_t *out)
{
    struct tm parts;
    if (!ASN1_TIME_to_tm(time, &parts))
        return false;
    *out = timegm(&parts);
    return true;
}

static const char *read_chain(struct tls_certificate *out, struct text pem)
{
    const char *error_text = pem_read_certificates(pem, &out->chain);
    if (error_text)
        return error_text;
    out->leaf = sk_X509_shift(out->chain);
    return read_time(X509_get0_notBefore(out->leaf), &out->valid_from) &&
                   read_time(X509_get0_notAfter(out->leaf), &out->valid_until)
               ? NULL
               : "holds a certificate whose dates are damaged";
}

bool tls_certificate_load(struct tls_certificate *out, const struct config_certificate *files,
                          const char *key, struct error *error)
{
    *out = (struct tls_certificate){0};
    const char *error_text = read_chain(out, files->cert.content);
    if (error_text)
        error_set(error, ERROR_BAD_CONFIG, "%s.cert: %s %s", key, files->cert.path, error_text);
    else if ((error_text = pem_read_key_of(out->leaf, files->key.content, &out->key)))
        error_set(error, ERROR_BAD_CONFIG, "%s.key: %s %s", key, files->key.path, error_text);
    if (error_text)
        tls_certificate_free(out);
    return !error_text;
}

void tls_certificate_free(struct tls_certificate *certificate)
{
    X509_free(certificate->leaf);
    sk_X509_pop_free(certificate->chain, X509_free);
    EVP_PKEY_free(certificate->key);
    *certificate = (struct tls_certificate){0};
}

/* A connection can hold one certificate for each type of key, such as RSA and ECDSA, and OpenSSL
 * picks one that the client supports. This fails for a type that it already holds. */
static bool add(SSL *tls, const struct tls_certificate *certificate)
{
    return SSL_use_cert_and_key(tls, certificate->leaf, certificate->key, certificate->chain, 0);
}

bool tls_certificates_choose(SSL *tls, const struct tls_certificate *certificates, size_t count,
                             struct text name)
{
    static const unsigned passes[] = {X509_CHECK_FLAG_NO_WILDCARDS,
                                      X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS};
    bool is_chosen = false;
    SSL_certs_clear(tls);
    for (size_t pass = 0; pass < COUNT_OF(passes) && name.length > 0 && !is_chosen; pass++)
        for (const struct tls_certificate *each = certificates; each < certificates + count; each++)
            if (X509_check_host(each->leaf, name.bytes, name.length, passes[pass], NULL) == 1)
                is_chosen |= add(tls, each);
    ERR_clear_error();
    return is_chosen || add(tls, &certificates[0]);
}
