/* Figures that the master's modules keep for the metrics. To add one, add a row below, and a row to
 * admin/web/metrics.c. Use them only from the master's loop. */
#pragma once

#include "base/util/binary_codec.h"

/* A result takes two values in a row: the successes, and then the failures. */
#define ACTIVITY_RESULT(symbol) ACTIVITY_##symbol, ACTIVITY_##symbol##_FAILED

enum activity {
    /* These are carried through an upgrade. The times are wall times in milliseconds. */
    ACTIVITY_RESULT(RELOADS),
    ACTIVITY_RESULT(UPGRADES),
    ACTIVITY_RESULT(BACKUPS),
    ACTIVITY_RESULT(COMPACTIONS),
    ACTIVITY_RESULT(KEY_SET_FETCHES),
    ACTIVITY_RESULT(AUTHORIZE_CALLS),
    ACTIVITY_RESULT(WEBHOOK_CALLS),
    ACTIVITY_WEBHOOKS_DROPPED,
    ACTIVITY_LAST_RELOAD_FAILED,
    ACTIVITY_CONFIG_LOADED_MS,
    ACTIVITY_LAST_BACKUP_MS,

    /* These describe state that the next master builds anew. */
    ACTIVITY_PRESENCE_MEMBERS,
    ACTIVITY_WEBHOOKS_QUEUED,
    ACTIVITY_COUNT
};

void activity_add(enum activity activity, int64_t change);
void activity_set(enum activity activity, uint64_t value);
/* Counts one success or one failure of an ACTIVITY_RESULT. */
void activity_count_result(enum activity activity, bool has_succeeded);
/* Call this when a start, a reload or an upgrade has put a configuration into effect. */
void activity_note_config_loaded(void);
void activity_read(uint64_t out[ACTIVITY_COUNT]);

/* See base/os/handover.h. */
void activity_save(struct buffer *out);
void activity_restore(struct binary_reader *in);
