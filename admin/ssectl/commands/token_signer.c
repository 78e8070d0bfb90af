/* Loads a secret or a private key, and signs a JWT with it. */
#include "admin/ssectl/commands/token_signer.h"

#include "admin/ssectl/output/format.h"
#include "base/os/file.h"
#include "base/util/base64url.h"

#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/pem.h>

#define MAX_KEY_FILE_BYTES 65536
#define MAX_SIGNATURE_BYTES 2048
#define MIN_RSA_BITS 2048
#define P256_BYTES 32

/* Returns NULL for EdDSA, which takes no separate digest. */
static const EVP_MD *digest_of(const char *alg)
{
    if (strcmp(alg, "EdDSA") == 0)
        return NULL;
    if (strcmp(alg, "HS512") == 0)
        return EVP_sha512();
    return strcmp(alg, "HS384") == 0 ? EVP_sha384() : EVP_sha256();
}

bool token_signer_use_secret(struct token_signer *signer, const char *alg, struct text secret)
{
    signer->alg = alg ? alg : "HS256";
    if (strncmp(signer->alg, "HS", 2) != 0) {
        print_error("%s takes --private-key, not a secret", signer->alg);
        return false;
    }
    size_t least = (size_t)EVP_MD_get_size(digest_of(signer->alg));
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

static const char *algorithm_of(const EVP_PKEY *key)
{
    char group[32];
    if (EVP_PKEY_is_a(key, "RSA"))
        return EVP_PKEY_get_bits(key) >= MIN_RSA_BITS ? "RS256" : NULL;
    if (EVP_PKEY_is_a(key, "ED25519"))
        return "EdDSA";
    bool is_p256 = EVP_PKEY_is_a(key, "EC") &&
                   EVP_PKEY_get_group_name(key, group, sizeof group, NULL) &&
                   strcmp(group, SN_X9_62_prime256v1) == 0;
    return is_p256 ? "ES256" : NULL;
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

    signer->alg = signer->private_key ? algorithm_of(signer->private_key) : NULL;
    if (!signer->private_key)
        print_error("%s holds no private key in PEM form; a public key cannot sign", path);
    else if (!signer->alg)
        print_error("%s is not an RSA key of 2048 bits or more, a P-256 key or an Ed25519 key",
                    path);
    else if (alg && strcmp(alg, signer->alg) != 0)
        print_error("%s is a key for %s, not %s", path, signer->alg, alg);
    else
        return true;
    return false;
}

/* Converts an ECDSA signature from OpenSSL's DER to the JWT form: r and then s, each padded to 32
 * bytes. */
static bool ecdsa_der_to_raw(unsigned char *signature, size_t *length)
{
    const unsigned char *der = signature;
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &der, (long)*length);
    bool ok = pair && BN_bn2binpad(ECDSA_SIG_get0_r(pair), signature, P256_BYTES) > 0 &&
              BN_bn2binpad(ECDSA_SIG_get0_s(pair), signature + P256_BYTES, P256_BYTES) > 0;
    ECDSA_SIG_free(pair);
    *length = (size_t)2 * P256_BYTES;
    return ok;
}

static bool sign(const struct token_signer *signer, struct text input, unsigned char *signature,
                 size_t *length)
{
    const unsigned char *bytes = (const unsigned char *)input.bytes;
    const EVP_MD *digest = digest_of(signer->alg);
    if (!signer->private_key) {
        *length = (size_t)EVP_MD_get_size(digest);
        return !signer->secret.failed &&
               HMAC(digest, signer->secret.bytes, (int)signer->secret.length, bytes, input.length,
                    signature, NULL);
    }
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool ok = context &&
              EVP_DigestSignInit(context, NULL, digest, NULL, signer->private_key) == 1 &&
              EVP_DigestSign(context, signature, length, bytes, input.length) == 1;
    EVP_MD_CTX_free(context);
    return ok && (strcmp(signer->alg, "ES256") != 0 || ecdsa_der_to_raw(signature, length));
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
