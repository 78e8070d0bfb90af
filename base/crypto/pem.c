/* Reads PEM certificates and keys. OpenSSL's own errors say only "unsupported" or "no start line",
 * so this code looks at the PEM markers in the text to name the likely mistake. */
#include "base/crypto/pem.h"

#include <openssl/err.h>
#include <openssl/pem.h>

/* Without a callback, OpenSSL would prompt on the terminal. */
// NOLINTNEXTLINE(readability-non-const-parameter): the signature is OpenSSL's
static int refuse_passphrase(char *buffer, int size, int writing, void *context)
{
    (void)buffer, (void)size, (void)writing, (void)context;
    return -1;
}

static BIO *open_text(struct text pem)
{
    ERR_clear_error();
    return BIO_new_mem_buf(pem.bytes ? pem.bytes : "", (int)pem.length);
}

static void close_text(BIO *input)
{
    BIO_free(input);
    ERR_clear_error();
}

bool pem_has_marker(struct text pem, struct text marker)
{
    return pem.length > 0 && memmem(pem.bytes, pem.length, marker.bytes, marker.length);
}

static const char *read_into_stack(BIO *input, STACK_OF(X509) * stack)
{
    X509 *certificate;
    while ((certificate = PEM_read_bio_X509_AUX(input, NULL, refuse_passphrase, NULL))) {
        if (!sk_X509_push(stack, certificate)) {
            X509_free(certificate);
            return "cannot be read: out of memory";
        }
    }
    if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
        return "holds a damaged certificate";
    if (sk_X509_num(stack) == 0)
        return "holds no PEM certificate (-----BEGIN CERTIFICATE-----)";
    return NULL;
}

const char *pem_read_certificates(struct text pem, STACK_OF(X509) * *out)
{
    BIO *input = open_text(pem);
    *out = sk_X509_new_null();
    const char *error_text =
        input && *out ? read_into_stack(input, *out) : "cannot be read: out of memory";
    close_text(input);
    if (error_text) {
        sk_X509_pop_free(*out, X509_free);
        *out = NULL;
    }
    return error_text;
}

static const char *read_private_key(struct text pem, EVP_PKEY **out)
{
    BIO *input = open_text(pem);
    *out = input ? PEM_read_bio_PrivateKey(input, NULL, refuse_passphrase, NULL) : NULL;
    close_text(input);
    if (*out)
        return NULL;
    if (pem_has_marker(pem, TEXT("ENCRYPTED")))
        return "is encrypted; remove its passphrase with `openssl pkey -in FILE -out NEW_FILE`";
    if (pem_has_marker(pem, TEXT("PRIVATE KEY-----")))
        return "holds a private key that is damaged, or of an unknown kind";
    return "holds no PEM private key (-----BEGIN PRIVATE KEY-----)";
}

static const char *read_certified_key(struct text pem, EVP_PKEY **out)
{
    STACK_OF(X509) * certificates;
    const char *error_text = pem_read_certificates(pem, &certificates);
    if (error_text)
        return error_text;
    *out = X509_get_pubkey(sk_X509_value(certificates, 0));
    sk_X509_pop_free(certificates, X509_free);
    ERR_clear_error();
    return *out ? NULL : "holds a certificate whose key is of an unknown kind";
}

const char *pem_read_public_key(struct text pem, EVP_PKEY **out)
{
    *out = NULL;
    if (pem_has_marker(pem, TEXT("PRIVATE KEY-----")))
        return "holds a private key; give the public half, from `openssl pkey -in FILE -pubout`";
    if (pem_has_marker(pem, TEXT("CERTIFICATE-----")))
        return read_certified_key(pem, out);
    BIO *input = open_text(pem);
    *out = input ? PEM_read_bio_PUBKEY(input, NULL, refuse_passphrase, NULL) : NULL;
    close_text(input);
    return *out ? NULL : "holds no sound PEM public key (-----BEGIN PUBLIC KEY-----)";
}

const char *pem_use_chain(SSL_CTX *context, struct text pem)
{
    STACK_OF(X509) * chain;
    const char *error_text = pem_read_certificates(pem, &chain);
    if (error_text)
        return error_text;
    X509 *leaf = sk_X509_shift(chain);
    if (!SSL_CTX_use_certificate(context, leaf) || !SSL_CTX_set1_chain(context, chain))
        error_text = "holds a certificate that cannot be used";
    X509_free(leaf);
    sk_X509_pop_free(chain, X509_free);
    return error_text;
}

const char *pem_read_key_of(const X509 *certificate, struct text pem, EVP_PKEY **out)
{
    const char *error_text = read_private_key(pem, out);
    if (error_text || X509_check_private_key(certificate, *out))
        return error_text;
    ERR_clear_error();
    EVP_PKEY_free(*out);
    *out = NULL;
    return "does not match the certificate, which must come first in the cert file";
}

const char *pem_use_key(SSL_CTX *context, struct text pem)
{
    EVP_PKEY *key;
    const char *error_text = pem_read_key_of(SSL_CTX_get0_certificate(context), pem, &key);
    if (!error_text && !SSL_CTX_use_PrivateKey(context, key))
        error_text = "holds a key that cannot be used";
    EVP_PKEY_free(key);
    return error_text;
}
