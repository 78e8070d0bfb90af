/* Loads a secret or a private key, and signs a JWT with it. */
#include "admin/ssectl/commands/token_signer.h"

#include "admin/ssectl/output/format.h"
#include "base/crypto/token_algorithm.h"
#include "base/os/file.h"
#include "base/util/base64url.h"

#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#define MAX_KEY_FILE_BYTES 65536
#define MAX_SIGNATURE_BYTES 2048

bool token_signer_use_secret(struct token_signer *signer, const char *alg, struct text secret)
{
    signer->alg = alg ? alg : "HS256";
    const struct algorithm *algorithm = token_algorithm_find(signer->alg);
    if (!algorithm || algorithm->family != FAMILY_HMAC) {
        print_error("%s takes --private-key, not a secret", signer->alg);
        return false;
    }
    size_t least = algorithm->digest_bytes;
    if (secret.length < least) {
        print_error("the secret is too short: %s needs at least %zu bytes, and it has %zu",
                    signer->alg, least, secret.length);
        return false;
    }
    buffer_append_text(&signer->secret, secret);
    return true;
}

static bool read_key_file(const char *path, struct buffer *content)
{
    const char *cause = file_read(path, MAX_KEY_FILE_BYTES, content);
    if (!cause && file_is_utf16(buffer_text(content)))
        cause = "it is saved as UTF-16; save it as UTF-8";
    if (cause)
        print_error("cannot read %s: %s", path, cause);
    return !cause;
}

bool token_signer_read_secret(struct token_signer *signer, const char *alg, const char *path)
{
    struct buffer content = {0};
    bool ok = read_key_file(path, &content);
    struct text secret = file_secret(buffer_text(&content));
    if (ok && text_starts_with(secret, TEXT("-----BEGIN "))) {
        print_error("%s holds a PEM key, not a secret; use --private-key", path);
        ok = false;
    }
    ok = ok && token_signer_use_secret(signer, alg, secret);
    buffer_free(&content);
    return ok;
}

static bool choose_algorithm(struct token_signer *signer, const char *alg, const char *path)
{
    const struct algorithm *usual = token_algorithm_for_key(signer->private_key);
    if (!usual) {
        print_error("%s is not an RSA, P-256, P-384, P-521, Ed25519 or Ed448 key", path);
        return false;
    }
    const struct algorithm *algorithm = alg ? token_algorithm_find(alg) : usual;
    if (!algorithm || !token_algorithm_takes(algorithm, signer->private_key)) {
        print_error("%s is a key for %s, not %s", path, usual->name, alg);
        return false;
    }
    const char *weakness = token_algorithm_key_error(algorithm, signer->private_key);
    if (weakness)
        print_error("%s %s", path, weakness);
    signer->alg = algorithm->name;
    return !weakness;
}

bool token_signer_read_private_key(struct token_signer *signer, const char *alg, const char *path)
{
    struct buffer content = {0};
    bool readable = read_key_file(path, &content);
    struct text pem = file_without_bom(buffer_text(&content));
    BIO *input = readable ? BIO_new_mem_buf(pem.bytes, (int)pem.length) : NULL;
    /* For an encrypted key, OpenSSL asks for the pass phrase on the terminal. */
    signer->private_key = input ? PEM_read_bio_PrivateKey(input, NULL, NULL, NULL) : NULL;
    BIO_free(input);
    buffer_free(&content);
    if (!readable)
        return false;
    if (!signer->private_key) {
        print_error("%s holds no private key in PEM form; a public key cannot sign", path);
        return false;
    }
    return choose_algorithm(signer, alg, path);
}

/* Converts an ECDSA signature from OpenSSL's DER to the JWT form: r and then s, each padded to
 * `half` bytes. */
static bool ecdsa_der_to_raw(unsigned char *signature, size_t *length, size_t half)
{
    const unsigned char *der = signature;
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)*length);
    bool ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, (int)half) > 0 &&
              BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + half, (int)half) > 0;
    ECDSA_SIG_free(pair);
    *length = 2 * half;
    return ok;
}

static bool sign(const struct token_signer *signer, struct text input, unsigned char *signature,
                 size_t *length)
{
    const unsigned char *bytes = (const unsigned char *)input.bytes;
    const struct algorithm *algorithm = token_algorithm_find(signer->alg);
    const EVP_MD *digest = algorithm->digest ? EVP_get_digestbyname(algorithm->digest) : NULL;
    if (!signer->private_key) {
        *length = algorithm->digest_bytes;
        return !signer->secret.failed &&
               HMAC(digest, signer->secret.bytes, (int)signer->secret.length, bytes, input.length,
                    signature, NULL);
    }
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *key_context = NULL;
    bool ok = context &&
              EVP_DigestSignInit(context, &key_context, digest, NULL, signer->private_key) == 1 &&
              token_algorithm_set_padding(algorithm, key_context) &&
              EVP_DigestSign(context, signature, length, bytes, input.length) == 1;
    EVP_MD_CTX_free(context);
    return ok && (algorithm->family != FAMILY_ECDSA ||
                  ecdsa_der_to_raw(signature, length, algorithm->number_bytes));
}

bool token_signer_sign(const struct token_signer *signer, struct buffer *token)
{
    unsigned char signature[MAX_SIGNATURE_BYTES];
    size_t length = sizeof signature;
    bool ok = sign(signer, buffer_text(token), signature, &length);
    if (ok) {
        buffer_append(token, ".", 1);
        base64url_append(token, (struct text){(const char *)signature, length});
    }
    if (!ok || token->failed)
        print_error("cannot sign with this key");
    return ok && !token->failed;
}

void token_signer_free(struct token_signer *signer)
{
    OPENSSL_cleanse(signer->secret.bytes, signer->secret.length);
    buffer_free(&signer->secret);
    EVP_PKEY_free(signer->private_key);
}
