/* Parses redis.url and the sentinels' addresses, and loads the certificates for rediss://. */
#include "broker/cluster/redis/url_and_tls.h"

#include "base/crypto/pem.h"

#include <event2/http.h>
#include <openssl/err.h>
#include <stdlib.h>
#include <sys/un.h>

#define DEFAULT_PORT "6379"

bool redis_address_set(struct redis_address *out, struct text host, struct text port)
{
    uint64_t number;
    if (host.length >= 2 && host.bytes[0] == '[' && host.bytes[host.length - 1] == ']')
        host = (struct text){host.bytes + 1, host.length - 2};
    if (host.length == 0 || host.length >= sizeof out->host || !text_is_printable(host) ||
        !text_to_u64(port, &number) || number == 0 || number > UINT16_MAX)
        return false;
    *out = (struct redis_address){.port = (uint16_t)number};
    memcpy(out->host, host.bytes, host.length);
    return true;
}

static bool parse_address(struct text text, struct text default_port, struct redis_address *out)
{
    const char *colon = text.length > 0 ? memrchr(text.bytes, ':', text.length) : NULL;
    if (!colon || text.bytes[text.length - 1] == ']')
        return redis_address_set(out, text, default_port);
    struct text host = {text.bytes, (size_t)(colon - text.bytes)};
    return redis_address_set(out, host, text_skip(text, host.length + 1));
}

static void set_decoded(struct buffer *out, struct text encoded)
{
    size_t length;
    char *copy = strndup(encoded.bytes ? encoded.bytes : "", encoded.length);
    char *decoded = copy ? evhttp_uridecode(copy, 0, &length) : NULL;
    buffer_clear(out);
    if (decoded)
        buffer_append(out, decoded, length);
    else
        out->failed = true;
    free(decoded);
    free(copy);
}

/* Removes "user:password@" from the front of *rest. It splits at the last @, so a password may
 * contain one. */
static void take_login(struct text *rest, struct redis_login *login)
{
    const char *at = memrchr(rest->bytes, '@', rest->length);
    if (!at)
        return;
    struct text password = {rest->bytes, (size_t)(at - rest->bytes)}, user;
    *rest = text_skip(*rest, password.length + 1);
    text_split(&password, ':', &user);
    /* Without a colon, the whole text is the password, as in redis-cli. */
    set_decoded(&login->user, password.bytes ? user : TEXT(""));
    set_decoded(&login->password, password.bytes ? password : user);
}

static const char *parse_database(struct text text, struct redis_target *out)
{
    return text.length == 0 || text_to_u64(text, &out->database)
               ? NULL
               : "has a database that is not a number";
}

static const char *parse_query(struct text query, struct redis_target *out)
{
    if (query.length == 0)
        return NULL;
    if (!text_starts_with(query, TEXT("db=")))
        return "has a query other than ?db=NUMBER";
    return parse_database(text_skip(query, 3), out);
}

static const char *parse_url(struct text rest, struct redis_target *out)
{
    struct text scheme, location, authority;
    text_split(&rest, ':', &scheme);
    bool is_unix = text_equals(scheme, TEXT("unix")) || text_equals(scheme, TEXT("redis+unix"));
    if (text_starts_with(rest, TEXT("//")))
        rest = text_skip(rest, 2);
    if (rest.length == 0)
        return "names no server";
    if (!is_unix || rest.bytes[0] != '/')
        take_login(&rest, &out->login);
    text_split(&rest, '?', &location);
    const char *failure = parse_query(rest, out);
    if (failure)
        return failure;

    if (is_unix) {
        if (!text_starts_with(location, TEXT("/")) ||
            location.length >= sizeof((struct sockaddr_un *)0)->sun_path)
            return "needs an absolute path of at most 107 bytes, as in unix:/run/redis/redis.sock";
        memcpy(out->server.host, location.bytes, location.length);
        return NULL;
    }
    text_split(&location, '/', &authority);
    if (!parse_address(authority, TEXT(DEFAULT_PORT), &out->server))
        return "needs a host and perhaps a port, as in redis://127.0.0.1:6379";
    return parse_database(location, out);
}

static const char *trust(SSL_CTX *tls, struct text pem)
{
    STACK_OF(X509) * authorities;
    const char *failure = pem_read_certificates(pem, &authorities);
    if (failure)
        return failure;
    for (int i = 0; i < sk_X509_num(authorities); i++)
        if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), sk_X509_value(authorities, i)))
            failure = "holds a certificate that cannot be used";
    sk_X509_pop_free(authorities, X509_free);
    return failure;
}

static bool refuse_file(const char *key, const struct config_file *file, const char *failure,
                        struct error *error)
{
    ERR_clear_error();
    return error_set(error, ERROR_BAD_CONFIG, "redis.%s: %s %s", key, file->path, failure);
}

static bool load_tls(struct redis_target *out, const struct config *config, struct error *error)
{
    out->tls = SSL_CTX_new(TLS_client_method());
    if (!out->tls || !SSL_CTX_set_min_proto_version(out->tls, TLS1_2_VERSION) ||
        (!config->redis.ca.path && !SSL_CTX_set_default_verify_paths(out->tls)))
        return error_set(error, ERROR_BAD_CONFIG, "redis.url: OpenSSL failed to start");
    SSL_CTX_set_verify(out->tls, SSL_VERIFY_PEER, NULL);
    const char *failure;
    if (config->redis.ca.path && (failure = trust(out->tls, config->redis.ca.content)))
        return refuse_file("ca_file", &config->redis.ca, failure, error);
    if (config->redis.cert.path && (failure = pem_use_chain(out->tls, config->redis.cert.content)))
        return refuse_file("cert_file", &config->redis.cert, failure, error);
    if (config->redis.key.path && (failure = pem_use_key(out->tls, config->redis.key.content)))
        return refuse_file("key_file", &config->redis.key, failure, error);
    return true;
}

static bool load_sentinels(struct redis_target *out, const struct config *config,
                           struct error *error)
{
    out->sentinel_count = min_u64(config->redis.sentinels.count, REDIS_MAX_SENTINELS);
    for (size_t i = 0; i < out->sentinel_count; i++)
        if (!parse_address(config->redis.sentinels.items[i], TEXT("26379"), &out->sentinels[i]))
            return error_set(error, ERROR_BAD_CONFIG, "redis.sentinels[%zu]: write host:port", i);
    buffer_append_text(&out->sentinel_login.user, text_from(config->redis.sentinel_user));
    buffer_append_text(&out->sentinel_login.password, config->redis.sentinel_password);
    return true;
}

static void override(struct buffer *value, struct text given)
{
    if (given.bytes) {
        buffer_clear(value);
        buffer_append_text(value, given);
    }
}

bool redis_target_load(struct redis_target *out, const struct config *config, struct error *error)
{
    *out = (struct redis_target){.timeout_ms = config->redis.timeout_ms};
    struct text url = text_from(config->redis.url);
    const char *failure = parse_url(url, out);
    if (failure)
        return error_set(error, ERROR_BAD_CONFIG, "redis.url %s", failure);
    override(&out->login.user, text_from(config->redis.user));
    override(&out->login.password, config->redis.password);
    if (!load_sentinels(out, config, error))
        return false;
    if (out->login.user.failed || out->login.password.failed || out->sentinel_login.user.failed ||
        out->sentinel_login.password.failed)
        return error_set(error, ERROR_BAD_CONFIG, "redis: out of memory");
    if (text_starts_with(url, TEXT("rediss:")))
        return load_tls(out, config, error);
    if (config->redis.ca.path || config->redis.cert.path)
        return error_set(
            error, ERROR_BAD_CONFIG,
            "redis.url: certificates are given, but the URL does not start with rediss://");
    return true;
}

void redis_target_free(struct redis_target *target)
{
    buffer_free(&target->login.user);
    buffer_free(&target->login.password);
    buffer_free(&target->sentinel_login.user);
    buffer_free(&target->sentinel_login.password);
    if (target->tls)
        SSL_CTX_free(target->tls);
}
