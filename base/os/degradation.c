/* Keeps this process's table of degradations, and logs its changes at a limited rate. */
#include "base/os/degradation.h"

#include "base/os/logging.h"
#include "base/util/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The least time between two log lines that announce the same kind of trouble. */
#define LOG_INTERVAL_MS 10000

static const struct {
    const char *code, *text;
    enum degradation_effect effect;
    uint64_t duration_ms;
} rows[] = {
#define X(symbol, code, effect, duration_ms, text) {code, text, EFFECT_##effect, duration_ms},
    DEGRADATIONS(X)
#undef X
};

/* The part of a degradation's state that other processes do not need. Times are monotonic. */
struct tracking {
    _Atomic bool is_active;
    uint64_t reported_ms;
    uint64_t next_log_ms;     /* no start is logged before this time */
    uint64_t unlogged_starts; /* since the last start that was logged */
    bool is_logged_as_active;
};

/* This state is global for the same reason as the log: it describes the whole process. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct degradation_table private_table;
static struct degradation_table *own_table = &private_table;
static struct tracking trackings[DEGRADATION_COUNT];

static void log_changes(enum degradation kind, uint64_t now_ms)
{
    struct tracking *tracking = &trackings[kind];
    if (tracking->unlogged_starts > 0 && now_ms >= tracking->next_log_ms) {
        char repeats[64] = "";
        if (tracking->unlogged_starts > 1)
            (void)snprintf(repeats, sizeof repeats, " (%" PRIu64 " times since it was last logged)",
                           tracking->unlogged_starts);
        logging_write(rows[kind].effect == EFFECT_WARNING ? LEVEL_WARNING : LEVEL_ERROR,
                      "degraded (%s): %s%s", rows[kind].code, own_table->entries[kind].message,
                      repeats);
        tracking->unlogged_starts = 0;
        tracking->next_log_ms = now_ms + LOG_INTERVAL_MS;
        tracking->is_logged_as_active = true;
    }
    if (tracking->is_logged_as_active && !tracking->is_active) {
        logging_info("recovered (%s)", rows[kind].code);
        tracking->is_logged_as_active = false;
    }
}

static void set_active(enum degradation kind, bool is_active, uint64_t now_ms)
{
    trackings[kind].unlogged_starts += is_active && !trackings[kind].is_active;
    trackings[kind].is_active = is_active;
    own_table->entries[kind].is_active = is_active;
    log_changes(kind, now_ms);
}

void degradation_report(enum degradation kind, const char *format, ...)
{
    int saved_errno = errno;
    char message[DEGRADATION_MESSAGE_BYTES] = "";
    size_t length = (size_t)snprintf(message, sizeof message, "%s: ", rows[kind].text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message + length, sizeof message - length, format, arguments);
    va_end(arguments);

    pthread_mutex_lock(&mutex);
    memcpy(own_table->entries[kind].message, message, sizeof message);
    trackings[kind].reported_ms = clock_monotonic_ms();
    set_active(kind, true, trackings[kind].reported_ms);
    pthread_mutex_unlock(&mutex);
    errno = saved_errno;
}

void degradation_clear(enum degradation kind)
{
    if (!trackings[kind].is_active)
        return;
    pthread_mutex_lock(&mutex);
    set_active(kind, false, clock_monotonic_ms());
    pthread_mutex_unlock(&mutex);
}

static void check_dropped_log_lines(void)
{
    static _Atomic uint64_t seen;
    uint64_t dropped = logging_count_dropped();
    if (dropped == seen)
        return;
    degradation_report(DEGRADED_LOG_LINES_DROPPED, "standard error is not being read");
    /* The report's own log line may have been dropped too. */
    seen = logging_count_dropped();
}

void degradation_tick(void)
{
    check_dropped_log_lines();
    pthread_mutex_lock(&mutex);
    uint64_t now_ms = clock_monotonic_ms();
    for (enum degradation kind = 0; kind < DEGRADATION_COUNT; kind++) {
        if (trackings[kind].is_active && rows[kind].duration_ms != UNTIL_CLEARED &&
            now_ms - trackings[kind].reported_ms >= rows[kind].duration_ms)
            set_active(kind, false, now_ms);
        else
            log_changes(kind, now_ms);
    }
    pthread_mutex_unlock(&mutex);
}

void degradation_use_table(struct degradation_table *table)
{
    table = table ? table : &private_table;
    pthread_mutex_lock(&mutex);
    /* Unused entries are left alone, so that their pages are never touched. */
    for (enum degradation kind = 0; kind < DEGRADATION_COUNT; kind++)
        if (trackings[kind].reported_ms != 0)
            memmove(&table->entries[kind], &own_table->entries[kind], sizeof table->entries[kind]);
    own_table = table;
    pthread_mutex_unlock(&mutex);
}

bool degradation_read(const struct degradation_table *table, enum degradation kind,
                      char message[DEGRADATION_MESSAGE_BYTES])
{
    pthread_mutex_lock(&mutex);
    const struct degradation_entry *entry = &(table ? table : own_table)->entries[kind];
    bool is_active = entry->is_active;
    if (is_active) {
        memcpy(message, entry->message, DEGRADATION_MESSAGE_BYTES);
        message[DEGRADATION_MESSAGE_BYTES - 1] = '\0';
    }
    pthread_mutex_unlock(&mutex);
    return is_active;
}

const char *degradation_code(enum degradation kind)
{
    return rows[kind].code;
}

enum degradation_effect degradation_effect(enum degradation kind)
{
    return rows[kind].effect;
}
