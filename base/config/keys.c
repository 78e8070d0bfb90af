/* Every configuration key, with its type, default, limits and help text. To add a key, add a field
 * to struct config and a row here, then run `make manuals`. */
#include "base/config/keys.h"

#include "base/config/value_checks.h"
#include "base/model/topic.h"

#define QUOTED(literal) "\"" literal "\""
#define DIGITS(number) #number
#define DIGITS_OF(macro) DIGITS(macro)

#define KEY_IN(owner, key, kind, field) \
    .name = (key), .type = KEY_TYPE_##kind, .offset = offsetof(struct owner, field)
#define KEY(key, kind, field) KEY_IN(config, key, kind, field)
#define SECTION(key, table) .name = (key), .type = KEY_TYPE_OBJECT, .members = (table)
#define ITEMS(table, item, count)                          \
    .members = (table), .item_bytes = sizeof(struct item), \
    .count_offset = offsetof(struct config, count)
#define RANGE(low, high) .minimum = (low), .maximum = (high)
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
/* The kernel takes timeouts as an int of milliseconds, which overflows after 24 days. */
#define TIMEOUT(key, field, value) \
    KEY(key, DURATION, field), .default_json = QUOTED(value), RANGE("1ms", "7d")
#define BYTES_RANGE RANGE("4MiB", "64TiB")
#define AGE_RANGE RANGE("1ms", "3650d")
#define RATE_RANGE RANGE("1", "10000000")
#define STREAMS_RANGE RANGE("1", "1000000000")

/* clang-format off */
#define CERTIFICATE_KEYS(owner, cert_field, key_field) \
    {KEY_IN(owner, "cert", FILE, cert_field), .required = true, \
     .help = "PEM file with the certificate, followed by the rest of its chain."}, \
    {KEY_IN(owner, "key", FILE, key_field), .required = true, \
     .help = "PEM file with the certificate's private key, not encrypted."}

static const struct key_spec certificate_keys[] = {
    CERTIFICATE_KEYS(config_certificate, cert, key),
    {0},
};

static const struct key_spec tls_keys[] = {
    CERTIFICATE_KEYS(config_listener, tls.cert, tls.key),
    {KEY_IN(config_listener, "certificates", OBJECTS, more_certificates),
     .members = certificate_keys, .item_bytes = sizeof(struct config_certificate),
     .count_offset = offsetof(struct config_listener, more_certificate_count),
     RANGE("0", DIGITS_OF(CONFIG_MAX_CERTIFICATES)), .default_json = "[]",
     .example = "[{\"cert\": \"other.pem\", \"key\": \"other.key\"}]",
     .help = "More certificates, chosen by the name that the client asks for (SNI). A client that "
             "asks for none of their names gets `cert`."},
    {0},
};

static const struct key_spec listener_keys[] = {
    {KEY_IN(config_listener, "address", ADDRESS, address), .required = true, .needs_restart = true,
     .upgrade_applies = true,
     .example = QUOTED("127.0.0.1:8080"),
     .help = "`host:port`, `[::1]:port`, `:port` or `unix:PATH`. A host is an IP address or "
             "`localhost`."},
    {SECTION("tls", tls_keys), .unset = "plain HTTP",
     .example = "{\"cert\": \"cert.pem\", \"key\": \"key.pem\"}",
     .help = "Serve HTTPS on this listener."},
    {KEY_IN(config_listener, "proxy_protocol", BOOLEAN, proxy_protocol), .default_json = "false",
     .help = "Every connection must come from `trusted_proxies`, and start with a PROXY protocol "
             "header, version 1 or 2, that gives the client's address."},
    {KEY_IN(config_listener, "open_publish", BOOLEAN, open_publish), .default_json = "false",
     .help = "Let anyone who can reach this listener publish over HTTP without a token."},
    {0},
};

static const struct key_spec admin_keys[] = {
    {KEY("socket", PATH, admin.socket), .unset = "depends on the user",
     .check = config_check_socket_path,
     .help = "The Unix socket for admin commands and `ssectl`. Its mode is 0660."},
    {KEY("publish_socket", PATH, admin.publish_socket), .check = config_check_socket_path,
     .help = "A second Unix socket, for applications, that accepts only `publish`, `finish` and `touch`."},
    {KEY("http", ADDRESS, admin.http), .example = QUOTED("127.0.0.1:8081"),
     .check = config_check_not_unix,
     .help = "`host:port` for the status page and `/metrics`. Read-only, with no authentication."},
    {0},
};

static const struct key_spec liveness_keys[] = {
    {TIMEOUT("heartbeat", liveness.heartbeat_ms, "15s"),
     .help = "Send a heartbeat on a stream that has been idle this long."},
    {TIMEOUT("peer_timeout", liveness.peer_timeout_ms, "20s"),
     .help = "End a stream whose peer leaves bytes or an HTTP/2 PING unacknowledged this long."},
    {TIMEOUT("stuck_after", liveness.stuck_after_ms, "5s"),
     .help = "List a stream as stuck after this long without progress."},
    {TIMEOUT("stall_timeout", liveness.stall_timeout_ms, "60s"),
     .help = "End a stream whose peer is connected but reads nothing for this long."},
    {TIMEOUT("worker_timeout", liveness.worker_timeout_ms, "30s"),
     .help = "Replace a worker whose event loop has not run for this long."},
    {TIMEOUT("audit_interval", liveness.audit_interval_ms, "5s"),
     .help = "The pause between passes of the audit, which looks for leaked and stuck streams."},
    {TIMEOUT("drain_timeout", liveness.drain_timeout_ms, "5s"),
     .help = "The time limit for ending a stream cleanly, and for shutting down the broker."},
    {KEY("retire_timeout", DURATION, liveness.retire_timeout_ms), .default_json = QUOTED("1h"),
     RANGE("1ms", "365d"),
     .help = "How long the old workers keep their streams after an upgrade. The streams that are "
             "left reconnect to the new workers, spread over the last tenth of this time."},
    {KEY("stop_delay", DURATION, liveness.stop_delay_ms), RANGE("0s", "1h"), .example = QUOTED("5s"),
     .help = "After SIGTERM, serve for this long with `/readyz` at 503, and only then end the "
             "streams. This gives a load balancer time to stop sending clients."},
    {0},
};

static const struct key_spec class_keys[] = {
    {KEY_IN(config_class, "topics", STRINGS, topics), .required = true, .minimum = "1",
     .check = config_check_selector, .example = "[\"inbox/*\"]",
     .help = "The selectors of this class. An event belongs to the first class that matches its "
             "first topic."},
    {KEY_IN(config_class, "max_bytes", SIZE, max_bytes), .unset = "`history.max_bytes`",
     BYTES_RANGE, .example = QUOTED("64MiB"),
     .help = "Disk space for this class, in addition to `history.max_bytes`."},
    {KEY_IN(config_class, "max_age", DURATION, max_age_ms), .unset = "`history.max_age`",
     AGE_RANGE, .example = QUOTED("7d"),
     .help = "How long the class's events are kept."},
    {KEY_IN(config_class, "keep", ENUM, keep), .default_json = QUOTED("recent"),
     CHOICES("recent", "latest", "all"),
     .help = "`recent` evicts the oldest events. `latest` never evicts a topic's newest event or "
             "its end. `all` evicts nothing. Kept events ignore `max_age`, and a publish fails "
             "when they fill `max_bytes`."},
    {KEY_IN(config_class, "max_events", COUNT, max_events), .unset = "no limit",
     RANGE("1", "1000000000"), .example = "100",
     .help = "Replay gives at most this many events of each topic. Not with `keep` set to `all`."},
    {0},
};

static const struct key_spec history_keys[] = {
    {KEY("dir", PATH, history.dir), .unset = "depends on the user", .needs_restart = true,
     .help = "The folder for the event log. Only one broker can use it at a time."},
    {KEY("max_bytes", SIZE, history.max_bytes), .default_json = QUOTED("256MiB"), BYTES_RANGE,
     .help = "Disk space for events. When it is full, the oldest events are evicted one by one."},
    {KEY("max_age", DURATION, history.max_age_ms), .default_json = QUOTED("24h"), AGE_RANGE,
     .help = "How long events are kept."},
    {KEY("sync", SWITCH, history.sync_always), .default_json = QUOTED("periodic"),
     CHOICES("periodic", "always"),
     .help = "When an event is synced to disk: `periodic` is within a second after it is "
             "acknowledged, and `always` is before."},
    {KEY("erase_within", DURATION, history.erase_within_ms), .default_json = QUOTED("10m"),
     AGE_RANGE, .help = "Deleted events' data, keys and publishers are off the disk within this time."},
    {KEY("forget_after", DURATION, history.forget_after_ms), .default_json = QUOTED("7d"),
     AGE_RANGE, .help = "A topic that has had nothing retained for this long is forgotten."},
    {KEY("classes", OBJECTS, history.classes), .default_json = "[]",
     ITEMS(class_keys, config_class, history.class_count), .maximum = DIGITS_OF(CONFIG_MAX_CLASSES),
     .example = "[{\"topics\": [\"inbox/*\"], \"max_age\": \"7d\"}]",
     .help = "Groups of topics with their own retention limits. Events on other topics cannot "
             "evict theirs."},
    {0},
};

static const struct key_spec limit_keys[] = {
    {KEY("streams", COUNT, limits.streams), .unset = "what the descriptor limit allows",
     STREAMS_RANGE,
     .help = "The most live streams on this node. Further subscribers are told to retry later."},
    {KEY("streams_per_subject", COUNT, limits.streams_per_subject), STREAMS_RANGE,
     .help = "The most live streams on this node whose tokens have the same `sub`."},
    {KEY("streams_per_address", COUNT, limits.streams_per_address), STREAMS_RANGE,
     .help = "The most live streams on this node from one client address."},
    {KEY("streams_per_connection", COUNT, limits.streams_per_connection), .default_json = "256",
     RANGE("1", "100000"),
     .help = "The most concurrent streams on one HTTP/2 connection."},
    {KEY("publish_rate_per_subject", COUNT, limits.publish_rate_per_subject), RATE_RANGE,
     .help = "The most publishes a second on this node whose tokens have the same `sub`, with a "
             "burst of one second's worth. Further ones get 429."},
    {KEY("selectors", COUNT, limits.selectors), .default_json = "100",
     RANGE("1", DIGITS_OF(SELECTORS_MAX)),
     .help = "The most selectors in one subscription, and the most topics on one event."},
    {KEY("event_bytes", SIZE, limits.event_bytes), .default_json = QUOTED("1MiB"),
     RANGE("1B", "16MiB"),
     .help = "The maximum size of an event's data."},
    {KEY("header_bytes", SIZE, limits.header_bytes), .default_json = QUOTED("16KiB"),
     RANGE("256B", "1MiB"),
     .help = "The maximum size of a request's line and headers together."},
    {TIMEOUT("request_timeout", limits.request_timeout_ms, "10s"),
     .help = "The time limit for a TLS handshake, for a request's headers and for its body. Each "
             "is timed separately."},
    {TIMEOUT("idle_timeout", limits.idle_timeout_ms, "130s"),
     .help = "How long a kept-alive connection may be idle between requests, and how long "
             "the body of a publish with split may be silent. Keep it longer than the time for "
             "which a proxy keeps idle connections."},
    {0},
};

static const struct key_spec durable_streams_keys[] = {
    {KEY("path", STRING, durable_streams.path), .default_json = QUOTED("/v1/stream"),
     .check = config_check_route_path,
     .help = "Where the streams are served. The rest of a URL's path is the stream's topic."},
    {TIMEOUT("long_poll_timeout", durable_streams.long_poll_timeout_ms, "30s"),
     .help = "How long a long poll waits for a record before it is answered 204."},
    {KEY("max_bytes", SIZE, durable_streams.max_bytes), .default_json = QUOTED("1GiB"), BYTES_RANGE,
     .help = "The room for all streams, apart from `history.max_bytes`. Streams are kept until "
             "they are deleted or expire. When it is full, appends get 507."},
    {0},
};

static const struct key_spec tenant_keys[] = {
    {KEY("topics", STRING, tenants.topics), .required = true, .check = config_check_tenant_pattern,
     .example = QUOTED("org/{tenant}/*"),
     .help = "Which topics belong to which tenant. It ends in `{tenant}/*`."},
    {KEY("max_bytes", SIZE, tenants.max_bytes), .unset = "no limit", RANGE("1KiB", "64TiB"),
     .example = QUOTED("16MiB"),
     .help = "A tenant's share of the history. Beyond it, the tenant loses its own oldest events, "
             "or gets `storage_full` if those are kept."},
    {KEY("publish_rate", COUNT, tenants.publish_rate), .unset = "no limit", RATE_RANGE,
     .help = "The most publishes a second for one tenant, with a burst of one second's worth. "
             "Further ones get 429."},
    {KEY("streams", COUNT, tenants.streams), .unset = "no limit", STREAMS_RANGE,
     .help = "The most live streams on one tenant's topics. Further subscribers are told to retry "
             "later."},
    {KEY("timers", COUNT, tenants.timers), .unset = "no limit", RANGE("1", "250000"),
     .help = "The most `finish_after` timers running on one tenant's topics. A request for another "
             "gets 429."},
    {0},
};

static const struct key_spec token_key_keys[] = {
    {KEY_IN(config_token_key, "alg", STRING, alg), .required = true,
     CHOICES("HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512",
             "ES256", "ES384", "ES512", "EdDSA", "Ed25519", "Ed448"),
     .help = "The one algorithm that this key verifies."},
    {KEY_IN(config_token_key, "kid", STRING, kid),
     .help = "The key's name, as tokens give it in their `kid` header."},
    {KEY_IN(config_token_key, "secret", SECRET, secret), .sensitive = true,
     .help = "For HS256, HS384 and HS512: the shared secret, of at least 32, 48 or 64 bytes."},
    {KEY_IN(config_token_key, "secret_file", SECRET_FILE, secret),
     .help = "A file that holds the secret, in place of `secret`."},
    {KEY_IN(config_token_key, "public_key_file", FILE, public_key),
     .help = "For the other algorithms: a PEM file with the public key."},
    {0},
};

#define GRANT_TEMPLATES(key, field) \
    KEY_IN(config_issuer, key, STRINGS, field), .default_json = "[]", .maximum = "100", \
    .check = config_check_grant_template, .example = "[\"user/{sub}/*\"]"

static const struct key_spec issuer_keys[] = {
    {KEY_IN(config_issuer, "issuer", STRING, issuer), .required = true,
     .help = "The `iss` of this provider's tokens, exactly as they have it."},
    {KEY_IN(config_issuer, "audience", STRING, audience), .required = true,
     .help = "Refuse tokens whose `aud` does not include this."},
    {KEY_IN(config_issuer, "jwks_url", STRING, jwks_url), .check = config_check_secure_url,
     .unset = "OpenID discovery", .example = QUOTED("https://id.example.com/jwks"),
     .help = "Where to fetch the provider's keys: by HTTPS, or by HTTP on loopback."},
    {KEY_IN(config_issuer, "keys", OBJECTS, keys), .default_json = "[]", .maximum = "256",
     .members = token_key_keys, .item_bytes = sizeof(struct config_token_key),
     .count_offset = offsetof(struct config_issuer, key_count),
     .example = "[{\"alg\": \"HS256\", \"secret_file\": \"secret.txt\"}]",
     .help = "The provider's keys, in place of fetching them."},
    {KEY_IN(config_issuer, "refresh_interval", DURATION, refresh_interval_ms),
     .default_json = QUOTED("5m"), RANGE("100ms", "7d"),
     .help = "How often the keys are fetched again. A withdrawn key works for up to this long."},
    {KEY_IN(config_issuer, "subject", STRING, subject), .unset = "`{sub}`",
     .check = config_check_subject_template, .example = QUOTED("staff:{sub}"),
     .help = "A template for the subject in revocations, limits and presence."},
    {GRANT_TEMPLATES("subscribe", subscribe),
     .help = "Templates for the selectors that a token may subscribe to. `{claim}` and "
             "`{claim.member}` are replaced, and an array gives a grant for each element."},
    {GRANT_TEMPLATES("publish", publish),
     .help = "Templates for the selectors that a token may publish to."},
    {GRANT_TEMPLATES("admin", admin),
     .help = "Templates for the selectors that a token may administer over the HTTP API."},
    {KEY_IN(config_issuer, "trust_grants", BOOLEAN, trust_grants), .default_json = "false",
     .help = "Also accept the grants that are written in the token's `sse` claim."},
    {0},
};

static const struct key_spec auth_keys[] = {
    {KEY("keys", OBJECTS, auth.keys), .default_json = "[]", .maximum = "256",
     ITEMS(token_key_keys, config_token_key, auth.key_count),
     .example = "[{\"alg\": \"HS256\", \"secret_file\": \"secret.txt\"}]",
     .help = "Keys that verify tokens. To rotate a key, list both the old and the new one."},
    {KEY("jwks_file", FILE, auth.jwks),
     .help = "A JSON Web Key Set with more keys."},
    {KEY("issuer", STRING, auth.issuer),
     .help = "Refuse tokens whose `iss` is not this."},
    {KEY("audience", STRING, auth.audience),
     .help = "Refuse tokens whose `aud` does not include this."},
    {KEY("issuers", OBJECTS, auth.issuers), .default_json = "[]",
     ITEMS(issuer_keys, config_issuer, auth.issuer_count), .maximum = DIGITS_OF(CONFIG_MAX_ISSUERS),
     .example = "[{\"issuer\": \"https://id.example.com/\", \"audience\": \"api\"}]",
     .help = "Identity providers. A token's `iss` picks the entry, and only that entry's keys "
             "verify it."},
    {KEY("authorize_url", STRING, auth.authorize_url), .check = config_check_http_url,
     .example = QUOTED("http://127.0.0.1:3000/sse-auth"),
     .help = "Your application's endpoint that says what a client with a session cookie or an "
             "opaque token may subscribe to."},
    {KEY("authorize_reuse", DURATION, auth.authorize_reuse_ms), .default_json = QUOTED("5s"),
     RANGE("0s", "1h"),
     .help = "How long an answer of `authorize_url` is reused for the same credentials, topics and "
             "address."},
    {KEY("leeway", DURATION, auth.leeway_ms), .default_json = QUOTED("30s"), RANGE("0s", "1h"),
     .help = "Accept a token this long before its `nbf`, since the issuer's clock may be ahead. "
             "`exp` is always exact."},
    {KEY("cookie", STRING, auth.cookie), .default_json = QUOTED("sse_token"),
     .check = config_check_cookie,
     .help = "The name of the cookie that may carry a token."},
    {KEY("public", STRINGS, auth.public_selectors), 
     .unset = "`[]` with keys, `issuers`, `authorize_url` or `mercure`, else `[\"*\"]`",
     .check = config_check_selector, .example = "[\"news/*\"]",
     .help = "Selectors that anyone may subscribe to without a token."},
    {0},
};

static const struct key_spec outgoing_keys[] = {
    {KEY("timeout", DURATION, outgoing.timeout_ms), .default_json = QUOTED("5s"),
     RANGE("1ms", "1m"),
     .help = "The time limit for one request, from the name lookup to the end of the response."},
    {KEY("ca_file", FILE, outgoing.ca), .unset = "the system's authorities",
     .help = "PEM file with the certificate authorities to trust for `https://`."},
    {0},
};

static const struct key_spec cors_keys[] = {
    {KEY("origins", STRINGS, cors_origins), .default_json = "[]", .check = config_check_origin,
     .example = "[\"https://app.example.com\"]",
     .help = "Origins whose pages may subscribe, with cookies, and publish. "
             "`https://*.example.com` lets every subdomain subscribe, with cookies. "
             "`\"*\"` lets every page subscribe, without cookies."},
    {0},
};

static const struct key_spec presence_keys[] = {
    {KEY("topics", STRINGS, presence.topics), .default_json = "[]",
     .check = config_check_selector, .example = "[\"room/*\"]",
     .help = "Selectors of the topics whose members are tracked. A change makes the members and "
             "watchers of the added and removed topics reconnect."},
    {KEY("grace", DURATION, presence.grace_ms), .default_json = QUOTED("5s"), RANGE("0s", "1d"),
     .help = "A subject leaves a topic when it has had no stream there for this long. Keep it "
             "above twice `retry`."},
    {KEY("node_timeout", DURATION, presence.node_timeout_ms), .default_json = QUOTED("10s"),
     RANGE("2s", "1d"),
     .help = "In a cluster, the streams of a node that has been silent this long count as ended."},
    {KEY("webhook_url", STRING, presence.webhook_url), .needs_restart = true,
     .upgrade_applies = true, .sensitive = true,
     .check = config_check_http_url, .example = QUOTED("http://app.internal/presence"),
     .help = "Receives a POST when a subject joins or leaves, and when a topic becomes occupied or "
             "empty."},
    {KEY("webhook_secret", SECRET, presence.webhook_secret), .sensitive = true, .master_only = true,
     .help = "Signs the webhooks: `whsec_` and at least 24 bytes in base64, or the key itself."},
    {KEY("webhook_secret_file", SECRET_FILE, presence.webhook_secret), .master_only = true,
     .help = "A file that holds the secret, in place of `webhook_secret`."},
    {0},
};

#define MERCURE_KEYS(key, field, count) \
    KEY(key, OBJECTS, mercure.field), .default_json = "[]", .maximum = "256", \
    ITEMS(token_key_keys, config_token_key, mercure.count), \
    .example = "[{\"alg\": \"HS256\", \"secret_file\": \"secret.txt\"}]"

static const struct key_spec mercure_keys[] = {
    {KEY("url", STRING, mercure.url), .check = config_check_http_url,
     .unset = "from the first listener",
     .example = QUOTED("https://example.com/.well-known/mercure"),
     .help = "The hub's public URL. Relative URL patterns and topics are resolved against it."},
    {MERCURE_KEYS("publisher_keys", publisher_keys, publisher_key_count),
     .help = "Keys that verify publishers' Mercure 0.x tokens. `auth.issuers` verifies 1.0 tokens."},
    {MERCURE_KEYS("subscriber_keys", subscriber_keys, subscriber_key_count),
     .help = "Keys that verify subscribers' Mercure 0.x tokens."},
    {KEY("cookie", STRING, mercure.cookie), .check = config_check_cookie,
     .unset = "`__Secure-mercure_access_token` or `mercureAuthorization`",
     .example = QUOTED("mercureAuthorization"),
     .help = "The name of the cookie that may carry a token for the hub."},
    {KEY("anonymous", BOOLEAN, mercure.anonymous), .default_json = "false",
     .help = "Let clients without a token receive public updates."},
    {KEY("subscriptions", BOOLEAN, mercure.subscriptions), .default_json = "false",
     .needs_restart = true,
     .help = "Publish an update when a subscription opens or closes, and serve the subscription "
             "API."},
    {0},
};

static const struct key_spec redis_keys[] = {
    {KEY("url", STRING, redis.url), .sensitive = true, .check = config_check_redis_url,
     .example = QUOTED("redis://127.0.0.1:6379"),
     .help = "The Redis or Valkey server that joins this node to others."},
    {KEY("stream", STRING, redis.stream), .default_json = QUOTED("sse-broker"),
     .help = "The key of the Redis stream. Nodes that share it act as one broker."},
    {KEY("user", STRING, redis.user),
     .help = "The Redis ACL user name."},
    {KEY("password", SECRET, redis.password), .sensitive = true,
     .help = "The Redis password."},
    {KEY("password_file", SECRET_FILE, redis.password),
     .help = "A file that holds the password, in place of `password`."},
    {KEY("ca_file", FILE, redis.ca), .unset = "the system's authorities",
     .help = "PEM file with the certificate authorities to trust for `rediss://`."},
    {KEY("cert_file", FILE, redis.cert),
     .help = "PEM file with a client certificate for `rediss://`."},
    {KEY("key_file", FILE, redis.key),
     .help = "PEM file with the client certificate's private key."},
    {KEY("sentinels", STRINGS, redis.sentinels), .default_json = "[]", .maximum = "32",
     .check = config_check_host_port, .example = "[\"10.0.0.5:26379\"]",
     .help = "`host:port` of each Sentinel. With these, the host in `url` is the master's name."},
    {KEY("sentinel_user", STRING, redis.sentinel_user),
     .help = "The Sentinels' ACL user name."},
    {KEY("sentinel_password", SECRET, redis.sentinel_password), .sensitive = true,
     .help = "The Sentinels' password."},
    {KEY("sentinel_password_file", SECRET_FILE, redis.sentinel_password),
     .help = "A file that holds the Sentinels' password, in place of `sentinel_password`."},
    {KEY("max_events", COUNT, redis.max_events), .default_json = "1000000",
     RANGE("1", "1000000000000"),
     .help = "The Redis stream is trimmed to about this many entries."},
    {KEY("max_bytes", SIZE, redis.max_bytes), .unset = "no limit", RANGE("64KiB", "64TiB"),
     .example = QUOTED("1GiB"),
     .help = "The Redis stream is also trimmed to about this size."},
    {KEY("format", COUNT, redis.format), .default_json = "1", RANGE("1", "2"),
     .help = "Set it to 2 once no node runs release 1. Until then, `delete`, `touch`, `first` and "
             "`ttl` are refused."},
    {KEY("replicas", COUNT, redis.replicas), .default_json = "0", RANGE("0", "100"),
     .help = "How many Redis replicas must have an event before it is acknowledged."},
    {TIMEOUT("timeout", redis.timeout_ms, "2s"),
     .help = "How long to wait for Redis to accept a connection or to answer."},
    {0},
};

#define LEVEL_NAME(symbol, name, priority) name,
static const char *const level_names[] = {LOG_LEVELS(LEVEL_NAME) NULL};

static const struct key_spec log_keys[] = {
    {KEY("level", ENUM, log.level), .default_json = QUOTED("info"), .choices = level_names,
     .synonyms = (const char *const[]){"warn", "warning", NULL},
     .help = "The lowest severity that is logged."},
    {KEY("format", SWITCH, log.json), .default_json = QUOTED("text"), CHOICES("text", "json"),
     .help = "Write plain text, or one JSON object per line."},
    {KEY("access", BOOLEAN, log.access), .default_json = "false",
     .help = "Log a line, at the level info, for each ended stream and each refused request."},
    {0},
};

const struct key_spec config_keys[] = {
    {.name = "$schema", .type = KEY_TYPE_IGNORED,
     .help = "Where editors find the JSON Schema. The broker ignores it."},
    {KEY("workers", WORKERS, workers), .default_json = QUOTED("auto"), .needs_restart = true,
     .upgrade_applies = true,
     RANGE("1", DIGITS_OF(CONFIG_MAX_WORKERS)),
     .help = "The number of processes that serve subscribers. `\"auto\"` is one for each core "
             "that the broker's affinity and CPU quota allow."},
    {KEY("base_path", STRING, base_path), .check = config_check_base_path,
     .example = QUOTED("/realtime"),
     .help = "A prefix for every route on the listeners: with `/realtime`, clients subscribe at "
             "`/realtime/events`."},
    {TIMEOUT("retry", retry_ms, "2s"),
     .help = "How long clients are told to wait before they reconnect."},
    {KEY("max_stream_age", DURATION, max_stream_age_ms), RANGE("1ms", "365d"),
     .example = QUOTED("1h"),
     .help = "End streams at about this age. Their clients reconnect and resume."},
    {KEY("trusted_proxies", PROXIES, trusted_proxies), .default_json = "[]",
     .example = "[\"10.0.0.0/8\"]",
     .help = "Addresses and CIDR networks whose `X-Forwarded-For` and PROXY headers are trusted. "
             "`\"unix\"` stands for peers on Unix sockets."},
    {KEY("user", STRING, user), .needs_restart = true,
     .help = "When started as root, become this user once the listeners are bound."},
    {KEY("listen", OBJECTS, listeners), .default_json = "[{\"address\": \"127.0.0.1:8080\"}]",
     ITEMS(listener_keys, config_listener, listener_count),
     RANGE("1", DIGITS_OF(CONFIG_MAX_LISTENERS)),
     .help = "Where subscribers and HTTP publishers connect."},
    {SECTION("admin", admin_keys), .default_json = "{}", .needs_restart = true,
     .upgrade_applies = true,
     .help = "Where operators and local publishers connect."},
    {SECTION("liveness", liveness_keys), .default_json = "{}",
     .help = "How soon dead and stuck streams are noticed and ended."},
    {SECTION("history", history_keys), .default_json = "{}",
     .help = "The event log, from which clients resume."},
    {SECTION("limits", limit_keys), .default_json = "{}",
     .help = "Limits on what clients may ask for."},
    {SECTION("durable_streams", durable_streams_keys), .unset = "not served", .example = "{}",
     .help = "Serves the Durable Streams protocol."},
    {SECTION("tenants", tenant_keys), .unset = "no tenants",
     .example = "{\"topics\": \"org/{tenant}/*\", \"max_bytes\": \"16MiB\"}",
     .help = "Limits for each tenant of an application, on each node."},
    {SECTION("auth", auth_keys), .default_json = "{}",
     .help = "Who may subscribe, and publish over HTTP."},
    {SECTION("outgoing", outgoing_keys), .default_json = "{}",
     .help = "The HTTP requests that the broker makes: for key sets, to `auth.authorize_url`, and "
             "for webhooks."},
    {SECTION("presence", presence_keys), .default_json = "{}",
     .help = "Which subjects are subscribed to a topic."},
    {SECTION("mercure", mercure_keys), .unset = "not served", .example = "{\"anonymous\": true}",
     .help = "Serves a Mercure hub at `/.well-known/mercure`."},
    {SECTION("cors", cors_keys), .default_json = "{}",
     .help = "Which other sites' pages may use the broker."},
    {SECTION("redis", redis_keys), .default_json = "{}", .needs_restart = true, .master_only = true,
     .upgrade_applies = true,
     .help = "Joins several nodes into one broker. Without `url`, Redis is not used. Adding or "
             "removing `url` needs a restart."},
    {SECTION("log", log_keys), .default_json = "{}",
     .help = "Log messages, which are written to standard error."},
    {0},
};
/* clang-format on */
