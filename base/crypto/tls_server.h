/* The OpenSSL contexts of a config's listeners: TLS 1.2 and 1.3, SNI, ALPN, and session tickets. */
#pragma once

#include "base/config/config.h"
#include "base/crypto/tls_tickets.h"

#include <openssl/ssl.h>

/* A handshake asks for the ticket keys each time, because shared memory can be mapped anew. */
struct tls_ticket_source {
    const struct tls_ticket_keys *(*get)(void *context);
    void *context;
};

struct tls_server_contexts {
    SSL_CTX *by_listener[CONFIG_MAX_LISTENERS]; /* NULL for a plain listener */
};

/* Creates the contexts without opening any file. On failure it leaves *out empty, and sets a
 * bad_config error that names the key and the file. */
bool tls_server_contexts_load(struct tls_server_contexts *out, const struct config *config,
                              struct tls_ticket_source tickets, struct error *error);

/* When a listener's certificate expires, in seconds of Unix time. */
int64_t tls_server_expiry(const SSL_CTX *context, size_t index);

/* Open connections are not affected, because each holds a reference to its own context. */
void tls_server_contexts_free(struct tls_server_contexts *contexts);

/* Call this before a process loses its access to files. OpenSSL reads openssl.cnf on first use,
 * which may be a later reload, and ignores a file that it cannot read. So if the file sets any
 * policy, this starts OpenSSL now. */
bool tls_server_load_system_policy(struct error *error);
