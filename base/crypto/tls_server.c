/* Creates a TLS context for each listener that has a certificate. If none has, this file does
 * not start OpenSSL, whose initialisation costs memory, unless the system has a policy to load. */
#include "base/crypto/tls_server.h"

#include "base/crypto/tls_certificate.h"

#include <ctype.h>
#include <limits.h>
#include <openssl/err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* For TLS 1.2, allow only ciphers with forward secrecy and AEAD, as HTTP/2 also requires. */
#define TLS12_CIPHERS "ECDHE+AESGCM:ECDHE+CHACHA20"
/* In the SNI extension, the name follows the list's length, the name's type and its length. */
#define SNI_NAME_AT 5
#define MAX_NAME_BYTES 255

/* What a context's callbacks need. The context owns it, because a handshake that began before a
 * reload goes on with its old context. */
struct server {
    struct tls_ticket_source tickets;
    size_t certificate_count;
    struct tls_certificate certificates[];
};

static int server_index = -1; /* where a context keeps its server, among OpenSSL's extra data */

static void free_server(void *context, void *data, CRYPTO_EX_DATA *all, int index, long number,
                        void *argument)
{
    (void)context, (void)all, (void)index, (void)number, (void)argument;
    struct server *server = data;
    for (size_t i = 0; server && i < server->certificate_count; i++)
        tls_certificate_free(&server->certificates[i]);
    free(server);
}

static void reserve_server_index(void)
{
    server_index = SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, free_server);
}

static struct server *server_of(const SSL *tls)
{
    return SSL_CTX_get_ex_data(SSL_get_SSL_CTX(tls), server_index);
}

/* Returns the name that the client asks for, in lower case and without a final dot. It is empty if
 * there is none. OpenSSL refuses a malformed extension later in the handshake. */
static struct text requested_name(SSL *tls, char out[MAX_NAME_BYTES])
{
    const unsigned char *extension;
    size_t length;
    if (!SSL_client_hello_get0_ext(tls, TLSEXT_TYPE_server_name, &extension, &length) ||
        length <= SNI_NAME_AT || length > SNI_NAME_AT + MAX_NAME_BYTES)
        return TEXT("");
    length -= SNI_NAME_AT;
    for (size_t i = 0; i < length; i++)
        out[i] = (char)tolower(extension[SNI_NAME_AT + i]);
    return (struct text){out, length - (out[length - 1] == '.')};
}

/* This runs before OpenSSL looks at the client's ticket. Making the name the session's context
 * gives a full handshake, with the right certificate, to a ticket from another name. */
static int on_client_hello(SSL *tls, int *alert, void *argument)
{
    (void)argument;
    const struct server *server = server_of(tls);
    char storage[MAX_NAME_BYTES];
    struct text name = requested_name(tls, storage);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (SHA256((const unsigned char *)name.bytes, name.length, digest) &&
        SSL_set_session_id_context(tls, digest, sizeof digest) &&
        (server->certificate_count == 1 ||
         tls_certificates_choose(tls, server->certificates, server->certificate_count, name)))
        return SSL_CLIENT_HELLO_SUCCESS;
    *alert = SSL_AD_INTERNAL_ERROR;
    return SSL_CLIENT_HELLO_ERROR;
}

static int on_ticket(SSL *tls, unsigned char *name, unsigned char *iv, EVP_CIPHER_CTX *cipher,
                     EVP_MAC_CTX *mac, int is_new_ticket)
{
    const struct tls_ticket_source *tickets = &server_of(tls)->tickets;
    return tls_tickets_use_key(tickets->get(tickets->context), tls, name, iv, cipher, mac,
                               is_new_ticket);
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

static bool set_policy(SSL_CTX *context)
{
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
                                     SSL_OP_IGNORE_UNEXPECTED_EOF |
                                     SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    /* Free an idle connection's buffers, and allow a write to be retried from another address. */
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_ENABLE_PARTIAL_WRITE);
    SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
    /* Resume sessions by ticket only. A session cache would be private to one worker, whereas every
     * worker accepts a ticket. */
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_timeout(context, TLS_TICKET_SECONDS);
    /* Require at least TLS 1.2, but keep a higher minimum if the system's policy sets one. */
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION &&
        !SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION))
        return false;
    return SSL_CTX_set_cipher_list(context, TLS12_CIPHERS) && SSL_CTX_set_num_tickets(context, 1) &&
           SSL_CTX_set_tlsext_ticket_key_evp_cb(context, on_ticket);
}

/* Returns the new context's empty server, or NULL. The caller frees *context in either case. */
static struct server *create_context(SSL_CTX **context, size_t certificate_count)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    *context = SSL_CTX_new(TLS_server_method());
    if (!*context || !set_policy(*context) || pthread_once(&once, reserve_server_index) != 0 ||
        server_index < 0)
        return NULL;
    struct server *server =
        calloc(1, sizeof *server + certificate_count * sizeof server->certificates[0]);
    if (server && SSL_CTX_set_ex_data(*context, server_index, server))
        return server;
    free(server);
    return NULL;
}

static bool refuse(const char *key, const char *path, const char *error_text, struct error *error)
{
    const char *detail = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    return error_set(error, ERROR_BAD_CONFIG, "%s.cert: %s %s%s%s", key, path, error_text,
                     detail ? ": " : "", detail ? detail : "");
}

static bool load_listener(SSL_CTX **context, const struct config_listener *listener, size_t index,
                          struct tls_ticket_source tickets, struct error *error)
{
    char key[TLS_CERTIFICATE_KEY_BYTES];
    size_t count = config_certificate_count(listener);
    struct server *server = create_context(context, count);
    tls_certificate_key(index, 0, key);
    if (!server)
        return refuse(key, listener->tls.cert.path, "cannot be served, as OpenSSL failed to start",
                      error);
    server->tickets = tickets;
    for (size_t i = 0; i < count; i++) {
        const struct config_certificate *files = config_certificate_at(listener, i);
        struct tls_certificate *loaded = &server->certificates[server->certificate_count++];
        tls_certificate_key(index, i, key);
        if (!tls_certificate_load(loaded, files, key, error))
            return false;
        /* This applies OpenSSL's rules, such as the least size of a key. If there are several
         * certificates, on_client_hello then replaces the context's. */
        if (!SSL_CTX_use_cert_and_key(*context, loaded->leaf, loaded->key, loaded->chain, 1))
            return refuse(key, files->cert.path, "holds a certificate that cannot be used", error);
    }
    return true;
}

bool tls_server_contexts_load(struct tls_server_contexts *out, const struct config *config,
                              struct tls_ticket_source tickets, struct error *error)
{
    *out = (struct tls_server_contexts){0};
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct config_listener *listener = &config->listeners[i];
        if (config_certificate_count(listener) > 0 &&
            !load_listener(&out->by_listener[i], listener, i, tickets, error)) {
            tls_server_contexts_free(out);
            return false;
        }
    }
    return true;
}

int64_t tls_server_expiry(const SSL_CTX *context, size_t index)
{
    const struct server *server = SSL_CTX_get_ex_data(context, server_index);
    return server->certificates[index].valid_until;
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
