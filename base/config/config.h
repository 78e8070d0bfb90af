/* The configuration: one JSON file and the files that it names, read and checked together.
 *
 * A config is immutable and owns everything that it points to. Workers open no files: the master
 * sends them `bundle`, from which they parse the same config, but for `redis`, whose secrets they
 * have no use for. Certificates and keys are carried as bytes; whoever uses them checks their
 * content. */
#pragma once

#include "base/os/address.h"
#include "base/os/logging.h"
#include "base/util/error.h"
#include "base/util/text.h"

#define CONFIG_MAX_LISTENERS 32
#define CONFIG_MAX_WORKERS 256
#define CONFIG_MAX_CLASSES 15
#define CONFIG_MAX_EVENT_BYTES (16u << 20)
#define CONFIG_MAX_HEADER_BYTES (1u << 20)
#define CONFIG_MAX_BUNDLE_BYTES (16u << 20)

/* A file that the configuration names. `path` is NULL if it names none. */
struct config_file {
    const char *path;
    struct text content;
};

/* Here and in the rest of a config, a NUL follows each text. */
struct config_texts {
    const struct text *items;
    size_t count;
};

struct config_listener {
    struct address address;
    struct config_file cert, key; /* both or neither */
    bool open_publish;
};

struct config_class {
    struct config_texts topics;     /* selectors */
    uint64_t max_bytes, max_age_ms; /* inherited values are filled in */
};

struct config_key {
    const char *alg;
    const char *kid;    /* or NULL */
    struct text secret; /* from `secret` or `secret_file`; absent for a public key */
    struct config_file public_key;
};

struct config {
    const char *path; /* absolute; NULL when there is no file and all is default */
    struct text bundle;

    const struct config_listener *listeners;
    size_t listener_count;
    uint64_t workers; /* "auto" is resolved */

    struct {
        const char *socket;
        const char *publish_socket; /* or NULL */
        struct address http;        /* AF_UNSPEC for none */
    } admin;

    struct {
        uint64_t heartbeat_ms, peer_timeout_ms, stuck_after_ms, stall_timeout_ms;
        uint64_t worker_timeout_ms, audit_interval_ms, drain_timeout_ms;
    } liveness;

    uint64_t retry_ms;
    uint64_t max_stream_age_ms; /* 0: none */

    struct {
        const char *dir;
        uint64_t max_bytes, max_age_ms;
        bool sync_always;
        const struct config_class *classes;
        size_t class_count;
    } history;

    struct {
        uint64_t streams;                                  /* 0: what the descriptor limit allows */
        uint64_t streams_per_subject, streams_per_address; /* 0: none */
        uint64_t streams_per_connection;                   /* HTTP/2 */
        uint64_t selectors, event_bytes, header_bytes, request_timeout_ms;
    } limits;

    struct {
        const struct config_key *keys;
        size_t key_count;
        struct config_file jwks;
        const char *issuer, *audience; /* or NULL */
        const char *cookie;
        struct config_texts public_selectors; /* the default is filled in */
    } auth;

    struct config_texts cors_origins; /* "*", or as browsers send them */
    const struct network *trusted_proxies;
    size_t trusted_proxy_count;
    bool trust_unix_proxies; /* trusted_proxies lists "unix" */

    struct {
        const char *url; /* NULL: a single node. It may hold a password: never log it */
        const char *stream;
        const char *user;     /* or NULL */
        struct text password; /* from `password` or `password_file`; or absent */
        struct config_file ca, cert, key;
        struct config_texts sentinels; /* host:port; with these, the URL's host names the master */
        struct text sentinel_password;
        uint64_t max_events; /* the stream is trimmed to about this many */
        uint64_t replicas;   /* to wait for before acknowledging */
        uint64_t timeout_ms;
    } redis;

    const char *user; /* or NULL */

    struct {
        enum log_level level;
        bool json;
    } log;
};

/* Reads `path`, or takes the defaults if it is NULL. Blocks on the disk. On failure returns NULL
 * with a bad_config problem that names the file and the key or line. */
struct config *config_load(const char *path, struct error *error);

/* Reads the file of `current` again. Defaults that depend on the machine or the user stay as they
 * were, since the broker may have changed its user meanwhile. Fails as config_load does, or as
 * config_can_reload does. */
struct config *config_reload(const struct config *current, struct error *error);

/* The config that config_load made this bundle from, with `redis` at its defaults. Its only system
 * calls are for memory and random numbers. */
struct config *config_from_bundle(struct text bundle, struct error *error);

/* For tests: a config from JSON that names no file to read. Relative paths start at the root. */
struct config *config_from_json(struct text json, struct error *error);

/* Harmless for NULL. */
void config_free(struct config *config);

/* False, with a restart_required problem that names the key, if `next` cannot replace `current`
 * in a running broker. */
bool config_can_reload(const struct config *current, const struct config *next,
                       struct error *error);
