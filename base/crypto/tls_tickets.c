/* There is no lock. A worker may read the oldest key while the master overwrites it with random
 * bytes. That ticket is then refused, and the client gets a full handshake. */
#include "base/crypto/tls_tickets.h"

#include "base/util/random.h"
#include "base/util/text.h"

#include <openssl/core_names.h>

#define ROTATION_MS (TLS_TICKET_ROTATION_SECONDS * UINT64_C(1000))
#define IV_BYTES 16

/* The results that OpenSSL defines for its callback. */
enum {
    KEY_FAILED = -1,
    KEY_UNKNOWN = 0,
    KEY_READY = 1,
    KEY_READY_AND_RENEW_TICKET = 2
};

bool tls_tickets_rotate(struct tls_ticket_keys *keys, uint64_t wall_ms)
{
    /* A clock that was set back must not postpone the next rotation. */
    keys->rotated_ms = min_u64(keys->rotated_ms, wall_ms);
    uint64_t due = keys->rotated_ms ? (wall_ms - keys->rotated_ms) / ROTATION_MS : TLS_TICKET_KEYS;
    for (uint64_t i = 0; i < min_u64(due, TLS_TICKET_KEYS); i++) {
        uint32_t oldest = (keys->newest + 1) % TLS_TICKET_KEYS;
        if (!random_fill(&keys->keys[oldest], sizeof keys->keys[oldest]))
            return false;
        keys->newest = oldest;
    }
    if (due > 0)
        keys->rotated_ms = wall_ms;
    return true;
}

static bool start_ciphers(const struct tls_ticket_key *key, const uint8_t *iv,
                          EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, bool encrypts)
{
    char digest[] = "SHA256";
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_octet_string(OSSL_MAC_PARAM_KEY, (void *)key->mac, sizeof key->mac),
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
        OSSL_PARAM_construct_end(),
    };
    return EVP_MAC_CTX_set_params(mac, parameters) &&
           EVP_CipherInit_ex(cipher, EVP_aes_256_cbc(), NULL, key->cipher, iv, encrypts);
}

int tls_tickets_use_key(const struct tls_ticket_keys *keys, const SSL *tls, uint8_t *name,
                        uint8_t *iv, EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, bool is_new_ticket)
{
    if (is_new_ticket) {
        const struct tls_ticket_key *key = &keys->keys[keys->newest % TLS_TICKET_KEYS];
        memcpy(name, key->name, sizeof key->name);
        return random_fill(iv, IV_BYTES) && start_ciphers(key, iv, cipher, mac, true) ? KEY_READY
                                                                                      : KEY_FAILED;
    }
    for (const struct tls_ticket_key *key = keys->keys; key < keys->keys + TLS_TICKET_KEYS; key++) {
        if (memcmp(name, key->name, sizeof key->name) != 0)
            continue;
        if (!start_ciphers(key, iv, cipher, mac, false))
            return KEY_FAILED;
        /* A TLS 1.3 client uses each ticket only once, so it needs another. */
        return SSL_version(tls) >= TLS1_3_VERSION ? KEY_READY_AND_RENEW_TICKET : KEY_READY;
    }
    return KEY_UNKNOWN;
}
