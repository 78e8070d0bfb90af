/* The configuration: one JSON file and the files that it names, read and checked together.
 *
 * A config is immutable and owns everything that it points to. Workers open no files, so the master
 * sends them `bundle`, from which they parse the same config. The bundle leaves out `redis` and the
 * webhook secret, which workers do not need. Certificates and keys are stored as raw bytes, and the
 * code that uses them checks their content. */
#pragma once

#include "base/os/address.h"
#include "base/os/logging.h"
#include "base/util/error.h"
#include "base/util/text.h"

#include <limits.h>

#define CONFIG_MAX_LISTENERS 32
#define CONFIG_MAX_CERTIFICATES 100 /* in one listener's tls.certificates */
#define CONFIG_MAX_WORKERS 256
#define CONFIG_MAX_CLASSES 15
#define CONFIG_MAX_ISSUERS 64
#define CONFIG_MAX_EVENT_BYTES (16u << 20)
#define CONFIG_MAX_HEADER_BYTES (1u << 20)
#define CONFIG_MAX_FILE_BYTES (4u << 20)
#define CONFIG_MAX_BUNDLE_BYTES (16u << 20)

#define MERCURE_PATH "/.well-known/mercure"

/* A file that the configuration names. `path` is NULL if the key is not set. */
struct config_file {
    const char *path;
    struct text content;
};

/* An entry in the list of all files that the configuration names. */
struct config_named_file {
    const char *key, *path;
    struct text content;
    const struct config_named_file *next;
};

/* A list of strings. Every text in a config is followed by a NUL. */
struct config_texts {
    const struct text *items;
    size_t count;
};

struct config_certificate {
    struct config_file cert, key; /* both are set, or neither */
    int64_t expires;              /* seconds of Unix time; only config_validate.c sets it */
};

struct config_listener {
    struct address address;
    struct config_certificate tls; /* the default certificate; unset for plain HTTP */
    const struct config_certificate *more_certificates;
    size_t more_certificate_count;
    bool proxy_protocol;
    bool open_publish;
};

/* These count and index all of a listener's certificates. The default one has index 0. */
static inline size_t config_certificate_count(const struct config_listener *listener)
{
    return listener->tls.cert.path ? 1 + listener->more_certificate_count : 0;
}

static inline const struct config_certificate *
config_certificate_at(const struct config_listener *listener, size_t index)
{
    return index == 0 ? &listener->tls : &listener->more_certificates[index - 1];
}

/* Which of a class's events eviction leaves alone. The history folder stores these numbers. */
enum config_keep {
    KEEP_RECENT, /* none */
    KEEP_LATEST, /* each topic's newest event, and its end */
    KEEP_ALL,
};

struct config_class {
    struct config_texts topics;     /* selectors */
    uint64_t max_bytes, max_age_ms; /* if not given, copied from `history` */
    enum config_keep keep;
    uint64_t max_events; /* for each topic; 0 means no limit */
};

struct config_token_key {
    const char *alg;
    const char *kid;    /* may be NULL */
    struct text secret; /* from `secret` or `secret_file`; absent for a public key */
    struct config_file public_key;
};

struct config_issuer {
    const char *issuer, *audience;
    const char *jwks_url; /* may be NULL */
    const struct config_token_key *keys;
    size_t key_count;
    uint64_t refresh_interval_ms;
    const char *subject;                           /* a template; NULL for the token's `sub` */
    struct config_texts subscribe, publish, admin; /* templates */
    bool trust_grants;
};

/* True if the issuer's keys come from its jwks_url, or from OpenID discovery. */
static inline bool config_issuer_fetches_keys(const struct config_issuer *issuer)
{
    return issuer->key_count == 0;
}

struct config {
    const char *path; /* absolute; NULL if there is no file and all keys have their defaults */
    struct text bundle;
    const struct config_named_file *named_files;

    const struct config_listener *listeners;
    size_t listener_count;
    uint64_t workers; /* "auto" has been replaced by a number */

    struct {
        const char *socket;
        const char *publish_socket; /* may be NULL */
        struct address http;        /* AF_UNSPEC if not set */
    } admin;

    struct {
        uint64_t heartbeat_ms, peer_timeout_ms, stuck_after_ms, stall_timeout_ms;
        uint64_t worker_timeout_ms, audit_interval_ms, drain_timeout_ms;
        uint64_t retire_timeout_ms;
        uint64_t stop_delay_ms; /* 0 means none */
    } liveness;

    const char *base_path; /* NULL or empty for none; otherwise it has no final slash */
    uint64_t retry_ms;
    uint64_t max_stream_age_ms; /* 0 means no limit */

    struct {
        const char *dir;
        uint64_t max_bytes, max_age_ms;
        uint64_t erase_within_ms, forget_after_ms;
        bool sync_always;
        const struct config_class *classes;
        size_t class_count;
    } history;

    struct {
        uint64_t streams; /* 0 means as many as the descriptor limit allows */
        uint64_t streams_per_subject, streams_per_address; /* 0 means no limit */
        uint64_t streams_per_connection;                   /* applies to HTTP/2 */
        uint64_t publish_rate_per_subject;                 /* 0 means no limit */
        uint64_t selectors, event_bytes, header_bytes, request_timeout_ms, idle_timeout_ms;
    } limits;

    struct {
        const char *topics; /* the pattern; NULL if there are no tenants */
        struct text prefix; /* the part of the pattern before the placeholder */
        uint64_t max_bytes, publish_rate, streams, timers; /* 0 means no limit */
    } tenants;

    struct {
        const struct config_token_key *keys;
        size_t key_count;
        struct config_file jwks;
        const char *issuer, *audience; /* each may be NULL */
        const struct config_issuer *issuers;
        size_t issuer_count;
        const char *authorize_url; /* may be NULL */
        uint64_t authorize_reuse_ms;
        uint64_t leeway_ms;
        const char *cookie;
        struct config_texts public_selectors; /* holds the default if not given */
    } auth;

    struct {
        uint64_t timeout_ms;
        struct config_file ca;
    } outgoing;

    struct {
        struct config_texts topics; /* selectors; with none, there is no presence */
        uint64_t grace_ms, node_timeout_ms;
        const char *webhook_url;    /* may be NULL */
        struct text webhook_secret; /* see webhook_secret.h */
    } presence;

    struct {
        const char *path; /* NULL if the protocol is off; otherwise it has no final slash */
        uint64_t long_poll_timeout_ms, max_bytes;
    } durable_streams;

    struct {
        const char *url; /* NULL if the hub is off; holds the default if not given */
        const struct config_token_key *publisher_keys, *subscriber_keys;
        size_t publisher_key_count, subscriber_key_count;
        const char *cookie; /* NULL for the default names of both versions */
        bool anonymous, subscriptions;
    } mercure;

    struct config_texts cors_origins; /* "*", or origins as browsers send them */
    const struct network *trusted_proxies;
    size_t trusted_proxy_count;
    bool trust_unix_proxies; /* trusted_proxies lists "unix" */

    struct {
        /* NULL for a single node. It may contain a password, so never log it. */
        const char *url;
        const char *stream;
        const char *user;     /* may be NULL */
        struct text password; /* from `password` or `password_file`; may be absent */
        struct config_file ca, cert, key;
        /* Each is host:port. If there are any, the URL's host is the name of the Redis master. */
        struct config_texts sentinels;
        const char *sentinel_user; /* may be NULL */
        struct text sentinel_password;
        uint64_t format;     /* 1 while release 1 must be able to read every entry; otherwise 2 */
        uint64_t max_bytes;  /* the Redis stream is trimmed to about this size; 0 means no limit */
        uint64_t max_events; /* the Redis stream is trimmed to about this many entries */
        uint64_t replicas;   /* replicas to wait for before acknowledging */
        uint64_t timeout_ms;
    } redis;

    const char *user; /* may be NULL */

    struct {
        enum log_level level;
        bool json;
        bool access;
    } log;
};

/* The number of certificates on all listeners. */
size_t config_count_all_certificates(const struct config *config);

/* True if trusted_proxies lists the address. NULL stands for the peer of a Unix socket. */
bool config_trusts_proxy(const struct config *config, const struct ip *ip);

/* What the command line says about the configuration. */
struct config_input {
    const char *path;      /* NULL: there is no file */
    struct text overrides; /* each KEY=VALUE of --set, followed by a NUL */
};

/* Reads the file, and applies the overrides. Blocks on the disk. On failure it returns NULL and
 * sets a bad_config error that names the file and the key or line. */
struct config *config_load_input(const struct config_input *input, struct error *error);
/* The same, without overrides. */
struct config *config_load(const char *path, struct error *error);

/* Reads only admin.socket from a file, so the caller needs none of the secrets, files or variables
 * that other keys name. `out` is empty if the key is not set. Fails like config_load. */
bool config_find_admin_socket(const char *path, char out[PATH_MAX], struct error *error);

/* Returns every key's effective value as JSON, with secrets hidden. The caller frees it. */
char *config_print(struct config *config, struct error *error);

/* Reads the file that `current` came from again, and applies the same overrides. Defaults that
 * depend on the machine or the user keep their first values, because the broker may have changed
 * its user since. Fails like config_load or config_can_reload. */
struct config *config_reload(const struct config *current, struct error *error);

/* Returns a copy of `current` in which the listed files have other contents. It reads no file.
 * Fails like config_load. */
struct config *config_replace_files(const struct config *current,
                                    const struct config_named_file *replacements,
                                    struct error *error);

/* Rebuilds the config that the bundle was made from, without the master_only keys. It makes system
 * calls only for memory and random numbers, so it works inside a worker's sandbox. */
struct config *config_from_bundle(struct text bundle, struct error *error);

/* For tests: parses JSON without reading any file. Relative paths start at "/". */
struct config *config_from_json(struct text json, struct error *error);

/* Does nothing if `config` is NULL. */
void config_free(struct config *config);

/* Returns false if `next` cannot replace `current` in a running broker, and sets a restart_required
 * error that names the key. */
bool config_can_reload(const struct config *current, const struct config *next,
                       struct error *error);
bool config_same_texts(struct config_texts a, struct config_texts b);
/* True if one of the selectors covers `other`, which is a topic or a selector. */
bool config_texts_cover(struct config_texts selectors, struct text other);
