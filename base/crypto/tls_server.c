/* Creates a TLS context for each listener that has a certificate. If none has, this file does
 * not start OpenSSL, whose initialisation costs memory, unless the system has a policy to load. */
#include "base/crypto/tls_server.h"

#include "base/crypto/pem.h"

#include <limits.h>
#include <openssl/err.h>
#include <stdio.h>
#include <stdlib.h>

/* For TLS 1.2, allow only ciphers with forward secrecy and AEAD, as HTTP/2 also requires. */
#define TLS12_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"
#define TICKET_SECONDS 7200

/* Identifies a listener's certificate or key file in error messages. */
struct origin {
    size_t listener;
    const char *key; /* "cert" or "key" */
    const char *path;
};

static bool refuse(const struct origin *origin, const char *error_text, struct error *error)
{
    const char *detail = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return error_set(error, ERROR_BAD_CONFIG, "listen[%zu].tls.%s: %s %s%s%s", origin->listener,
                     origin->key, origin->path, error_text, detail ? ": " : "",
                     detail ? detail : "");
}

static int choose_protocol(SSL *ssl, const unsigned char **chosen, unsigned char *chosen_length,
                           const unsigned char *offered, unsigned offered_length, void *context)
{
    static const unsigned char ours[] = "\x02h2\x08http/1.1\x08http/1.0";
    (void)ssl, (void)context;
    unsigned char *match = NULL;
    if (offered_length == 0 ||
        SSL_select_next_proto(&match, chosen_length, ours, sizeof ours - 1, offered,
                              offered_length) != OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_ALERT_FATAL;
    *chosen = match;
    return SSL_TLSEXT_ERR_OK;
}

static bool set_policy(SSL_CTX *context, const uint8_t ticket_keys[TLS_TICKET_KEY_BYTES])
{
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                     SSL_OP_IGNORE_UNEXPECTED_EOF |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    /* Free an idle connection's buffers, and allow a write to be retried from another address. */
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    /* Resume sessions by ticket only. A session cache would be private to one worker, whereas every
     * worker accepts a ticket. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(context, TICKET_SECONDS);
    /* Require at least TLS 1.2, but keep a higher minimum if the system's policy sets one. */
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION &&
        !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        return false;
    return SSL_CTX_set_cipher_list(context, TLS12_CIPHERS) && SSL_CTX_set_num_tickets(context, 1) &&
           SSL_CTX_set_tlsext_ticket_keys(context, (void *)ticket_keys, TLS_TICKET_KEY_BYTES);
}

static bool load_listener(SSL_CTX **context, const struct config_listener *listener, size_t index,
                          const uint8_t ticket_keys[TLS_TICKET_KEY_BYTES], struct error *error)
{
    const struct origin cert = {index, "cert", listener->cert.path};
    const struct origin key = {index, "key", listener->key.path};
    *context = SSL_CTX_new(TLS_server_method());
    if (!*context || !set_policy(*context, ticket_keys))
        return refuse(&cert, "cannot be served, as OpenSSL failed to start", error);
    const char *error_text = pem_use_chain(*context, listener->cert.content);
    if (error_text)
        return refuse(&cert, error_text, error);
    error_text = pem_use_key(*context, listener->key.content);
    return !error_text || refuse(&key, error_text, error);
}

bool tls_server_contexts_load(struct tls_server_contexts *out, const struct config *config,
                              const uint8_t ticket_keys[TLS_TICKET_KEY_BYTES], struct error *error)
{
    *out = (struct tls_server_contexts){0};
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        if (listener->cert.path &&
            !load_listener(&out->by_listener[i], listener, i, ticket_keys, error)) {
            tls_server_contexts_free(out);
            return false;
        }
    }
    return true;
}

void tls_server_contexts_free(struct tls_server_contexts *contexts)
{
    for (size_t i = 0; i < CONFIG_MAX_LISTENERS; i++) {
        if (contexts->by_listener[i])
            SSL_CTX_free(contexts->by_listener[i]);
        contexts->by_listener[i] = NULL;
    }
}

/* A setting in openssl.cnf takes effect only through one of these keys, or an included file. */
static bool line_sets_policy(const char *line)
{
    static const char *const keys[] = {".include",    "ssl_conf", "providers",
                                       "alg_section", "engines",  "random"};
    struct text setting = text_trim(text_from(line));
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (text_starts_with(setting, text_from(keys[i])))
            return true;
    return false;
}

/* It reads the file without OpenSSL's parser, since any use of that would start OpenSSL. */
static bool system_has_policy(void)
{
    char default_path[PATH_MAX];
    (void)snprintf(default_path, sizeof default_path, "%s/openssl.cnf",
                   X509_get_default_cert_area());
    const char *path = secure_getenv("OPENSSL_CONF");
    FILE *file = fopen(path ? path : default_path, "re");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    bool found = false;
    while (!found && getline(&line, &capacity, file) > 0)
        found = line_sets_policy(line);
    free(line);
    (void)fclose(file);
    return found;
}

bool tls_server_load_system_policy(struct error *error)
{
    return !system_has_policy() || OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG, NULL) ||
           error_set(error, ERROR_BAD_CONFIG, "OpenSSL cannot load openssl.cnf");
}
