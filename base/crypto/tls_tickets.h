/* The keys that protect TLS session tickets, and their rotation. They are kept only in memory that
 * the master shares with the workers, so every worker accepts the tickets of every other.
 *
 * The master replaces the oldest key each hour, and new tickets use the newest. A key therefore
 * outlives its last ticket, and is then gone, so it cannot be used to decrypt recorded traffic. */
#pragma once

#include <openssl/ssl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define TLS_TICKET_SECONDS 7200
#define TLS_TICKET_ROTATION_SECONDS 3600
#define TLS_TICKET_KEYS (TLS_TICKET_SECONDS / TLS_TICKET_ROTATION_SECONDS + 1)

struct tls_ticket_keys {
    _Atomic uint32_t newest; /* an index into `keys` */
    uint64_t rotated_ms;     /* wall time; 0 before there are any keys */
    struct tls_ticket_key {
        uint8_t name[16], cipher[32], mac[32];
    } keys[TLS_TICKET_KEYS];
};

/* For the master. Replaces the keys that are due, which is all of them in zeroed memory. It does
 * not start OpenSSL. Returns false, with errno set, if there are no random numbers. */
bool tls_tickets_rotate(struct tls_ticket_keys *keys, uint64_t wall_ms);

/* Does the work of an SSL_CTX_set_tlsext_ticket_key_evp_cb callback, and returns its result. */
int tls_tickets_use_key(const struct tls_ticket_keys *keys, const SSL *tls, uint8_t *name,
                        uint8_t *iv, EVP_CIPHER_CTX *cipher, EVP_MAC_CTX *mac, bool is_new_ticket);
