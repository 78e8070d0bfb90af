/* Reports that a process is working less well than it should, in the log and in `health`.
 *
 * To report a new kind of trouble, add a row below, call degradation_report when it is seen, and
 * call degradation_clear when it is over. The start and the recovery are each logged once. Trouble
 * that keeps coming and going is logged at most every ten seconds.
 *
 * Any thread of the master or of a worker may call these functions. They neither allocate memory
 * nor change errno, and a repeated call is cheap. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

enum degradation_effect {
    EFFECT_WARNING,   /* `health` lists it under `warnings` */
    EFFECT_UNHEALTHY, /* `health` lists it under `problems`, and the node is unhealthy */
    EFFECT_LOG_ONLY,  /* `health` checks for it afresh on each request, and describes it itself */
};

/* For a row's duration: the trouble lasts until degradation_clear. */
#define UNTIL_CLEARED 0

/* The columns are the symbol, the code, the effect, the duration and the text. A duration in
 * milliseconds is for trouble that has no clear end: it is over once it has not been reported for
 * that long. docs/reference/health.md lists the codes. */
/* clang-format off */
#define DEGRADATIONS(X) \
    /* Any process. */ \
    X(OUT_OF_MEMORY, "out_of_memory", UNHEALTHY, 3000, "memory cannot be allocated") \
    X(OUT_OF_DESCRIPTORS, "out_of_descriptors", WARNING, 3000, \
      "not accepting connections for now") \
    X(LOG_LINES_DROPPED, "log_lines_dropped", WARNING, 60000, "log lines are being dropped") \
    X(CLOCK_STEPPED, "clock_stepped", WARNING, 10000, "the system clock has stepped") \
    X(REVOCATIONS_FULL, "revocations_full", WARNING, 60000, "a revocation was refused") \
    /* Workers. */ \
    X(WORKERS_DYING, "workers_dying", UNHEALTHY, UNTIL_CLEARED, "workers keep dying") \
    X(WORKER_STALLED, "worker_stalled", LOG_ONLY, UNTIL_CLEARED, "a worker is not running") \
    X(WORKER_BEHIND, "worker_behind", LOG_ONLY, UNTIL_CLEARED, \
      "a worker cannot keep up with the log") \
    /* Listeners. */ \
    X(CERTIFICATE_EXPIRED, "certificate_expired", WARNING, UNTIL_CLEARED, \
      "an expired certificate is in use") \
    X(CERTIFICATE_NOT_RENEWED, "certificate_not_renewed", WARNING, UNTIL_CLEARED, \
      "a changed certificate cannot be used, so the previous one stays") \
    X(PROXY_HEADER_REFUSED, "proxy_header_refused", WARNING, 30000, \
      "a listener with proxy_protocol refused a connection") \
    /* The history folder. */ \
    X(HISTORY_UNWRITABLE, "history_unwritable", LOG_ONLY, UNTIL_CLEARED, "publishing is refused") \
    X(DISK_STALLED, "disk_stalled", UNHEALTHY, UNTIL_CLEARED, "history.dir does not respond") \
    X(HISTORY_DAMAGED, "history_damaged", WARNING, 3600000, "the history is damaged") \
    X(COMPACTION_FAILING, "compaction_failing", WARNING, UNTIL_CLEARED, \
      "segments cannot be rewritten, so deleted events stay on disk") \
    X(INDEX_REBUILDING, "index_rebuilding", UNHEALTHY, UNTIL_CLEARED, \
      "publishing is paused while the topic index is rebuilt") \
    X(INDEX_NOT_SAVED, "index_not_saved", WARNING, UNTIL_CLEARED, \
      "the topic index cannot be saved") \
    X(KEPT_EVENTS_FULL, "kept_events_full", WARNING, 60000, "a publish was refused") \
    X(DURABLE_STREAMS_FULL, "durable_streams_full", WARNING, 60000, \
      "a write to a durable stream was refused") \
    /* A cluster. */ \
    X(LACKS_KEPT_EVENTS, "lacks_kept_events", UNHEALTHY, UNTIL_CLEARED, \
      "this node lacks kept events") \
    X(REDIS_FULL, "redis_full", WARNING, 60000, "Redis ran out of memory") \
    X(REDIS_NOT_ERASED, "redis_not_erased", WARNING, 60000, \
      "deleted events cannot be erased from Redis") \
    /* Outgoing HTTP. */ \
    X(OUTGOING_DIED, "outgoing_died", WARNING, 60000, "the outgoing process failed") \
    X(KEY_SET_STALE, "key_set_stale", WARNING, UNTIL_CLEARED, "a key set cannot be fetched") \
    X(AUTHORIZE_FAILING, "authorize_failing", WARNING, 30000, "auth.authorize_url is failing") \
    /* Presence. */ \
    X(PRESENCE_FULL, "presence_full", WARNING, 60000, "presence is leaving out members") \
    X(PRESENCE_INFO_TOO_LARGE, "presence_info_too_large", WARNING, 60000, \
      "a token's sse.info was left out of presence") \
    X(PRESENCE_NOT_SHARED, "presence_not_shared", WARNING, 3000, \
      "Redis refuses to carry presence between the nodes") \
    X(SUBSCRIPTION_UPDATE_LOST, "subscription_update_lost", WARNING, 60000, \
      "the update about a Mercure subscription could not be published") \
    X(WEBHOOKS_FAILING, "webhooks_failing", WARNING, UNTIL_CLEARED, \
      "presence.webhook_url fails, so webhooks are waiting") \
    X(WEBHOOKS_DROPPED, "webhooks_dropped", WARNING, 3600000, "webhooks were dropped") \
    X(WEBHOOKS_NOT_SAVED, "webhooks_not_saved", WARNING, UNTIL_CLEARED, \
      "waiting webhooks would not survive a restart") \
    /* The admin and publish sockets. */ \
    X(LOCAL_CLIENTS_LIMITED, "local_clients_limited", WARNING, 10000, \
      "local clients are being refused or disconnected") \
    /* Add rows above this line. */
/* clang-format on */

enum degradation {
#define X(symbol, code, effect, duration_ms, text) DEGRADED_##symbol,
    DEGRADATIONS(X)
#undef X
    DEGRADATION_COUNT
};

#define DEGRADATION_MESSAGE_BYTES 504

/* The present state of one process. All zeros means that nothing is wrong. */
struct degradation_table {
    struct degradation_entry {
        _Atomic bool is_active;
        char message[DEGRADATION_MESSAGE_BYTES];
    } entries[DEGRADATION_COUNT];
};

/* The message is the row's text, a colon, and the formatted detail. */
void degradation_report(enum degradation kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void degradation_clear(enum degradation kind);

/* Call this several times a second. It ends the trouble whose duration has passed, writes the log
 * lines that were held back, and checks for dropped log lines. */
void degradation_tick(void);

/* Moves this process's state into `table`, which a worker shares with the master. With NULL, moves
 * it back into private memory. */
void degradation_use_table(struct degradation_table *table);

/* Returns false unless the trouble is present, and otherwise copies its message. `table` is another
 * process's, or NULL for this one's. A message that the other process is changing may be copied in
 * part, so treat it as arbitrary bytes. */
bool degradation_read(const struct degradation_table *table, enum degradation kind,
                      char message[DEGRADATION_MESSAGE_BYTES]);

const char *degradation_code(enum degradation kind);
enum degradation_effect degradation_effect(enum degradation kind);
