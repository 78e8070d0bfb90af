/* A ring of the latest refusals, and a count of all of them by kind. Each worker has one in its
 * stream table, so a flood of refusals costs the master nothing. There is one writer. A reader
 * never waits for it, and checks what it reads. All zeros is an empty log. */
#pragma once

#include "base/model/refusal.h"

#include <stdatomic.h>

/* How many can be read back. The ring is larger, so that the writer is not at the oldest. */
#define REFUSALS_KEPT 1000
#define REFUSAL_RING_ENTRIES 1024
/* Far more than the combinations of status and code that the routes answer with. */
#define REFUSAL_KINDS 128

struct refusal_counts {
    struct refusal_count {
        _Atomic uint64_t count; /* 0 in the unused entries, which come last */
        struct refusal_kind kind;
    } kinds[REFUSAL_KINDS];
};

struct refusal_log {
    _Atomic uint64_t head; /* how many entries have ever been appended */
    struct refusal_counts counts;
    struct refusal entries[REFUSAL_RING_ENTRIES];
};

/* Appends and counts a refusal that has just happened, without any token in it. Returns the entry.
 */
const struct refusal *refusal_log_record(struct refusal_log *log, struct refusal_kind kind,
                                         struct text message,
                                         const struct request_summary *request);
/* This does not change the counts. */
void refusal_log_append(struct refusal_log *log, const struct refusal *refusal);
/* Returns false if the entry is not written yet, has been overwritten, or is invalid. */
bool refusal_log_read(const struct refusal_log *log, uint64_t position, struct refusal *out);

void refusal_counts_add(struct refusal_counts *counts, struct refusal_kind kind, uint64_t count);
void refusal_counts_merge(struct refusal_counts *sum, const struct refusal_counts *part);
uint64_t refusal_counts_get(const struct refusal_counts *counts, struct refusal_kind kind);
