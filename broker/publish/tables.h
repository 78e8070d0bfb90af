/* All that the master remembers about the log's content: topics, keys, waits and revocations. It
 * learns of records as the log's observer, in the same way at start-up and afterwards. */
#pragma once

#include "broker/log/writer.h"
#include "broker/publish/finish_timers.h"
#include "broker/publish/idempotency_keys.h"
#include "broker/publish/revocations.h"

struct ledger {
    struct catalog catalog;
    struct dedup dedup;
    struct waits waits;
    struct revocations revocations;
    struct notes notes;
    struct event *sweep;
    unsigned sweeps;
};

/* Reads the notes, and recovers the log. *ledger is all zeros but for the `expired`, `context` and
 * `grace_ms` of its waits. It needs ledger_close even on failure. */
bool ledger_open(struct ledger *ledger, struct event_base *base, struct log_writer *writer,
                 struct disk *janitor, struct error *error);
/* Drain the janitor first. */
void ledger_close(struct ledger *ledger);

/* As revocations_add; a new one is added to the notes, but they are not saved. */
enum revocation_result ledger_revoke(struct ledger *ledger, const struct revocation *revocation);
