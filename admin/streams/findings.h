/* What the audit has found out about one worker's streams, indexed by slot. Memory is allocated a
 * page of slots at a time, and only where something was found. All zeros is an empty table.
 *
 * A finding is flagged while it needs attention. When its stream ends, it is unflagged but kept, so
 * that `ended` can say why the stream leaked. */
#pragma once

#include "shm/streams/table_reader.h"

#define FINDINGS_PER_PAGE 1024

/* What the audit remembers about one stream. It starts as all zeros except for `generation`. It is
 * clean while it has no `leak`, no `stall` and no `is_reported_stuck`. */
struct finding {
    uint32_t generation;
    uint8_t leak;      /* the cause suspected, or CAUSE_NONE */
    bool is_confirmed; /* once set, `leak` never changes */
    /* The stuck cause that the kernel's report suggests, or CAUSE_NONE. */
    uint8_t stall;
    bool is_reported_stuck; /* `watch` has reported the stream as stuck */
    /* The earliest time at which the leak can be confirmed. */
    uint64_t leak_due_ms;
    /* The worker's tick count and the stream's deadline when the leak was first suspected. */
    uint64_t leak_ticks, leak_deadline_ms;
    /* Since when the peer has acknowledged nothing, and how many bytes it had acknowledged by
     * then. */
    uint64_t stall_since_ms, stall_acknowledged_bytes;
};

struct findings {
    struct findings_page *pages[STREAM_TABLE_MAX_SLOTS / FINDINGS_PER_PAGE];
    uint32_t page_limit; /* no page exists at or above this index */
};

/* Returns the stream's finding, or NULL if there is none for this generation of the slot. */
const struct finding *findings_get(const struct findings *findings, struct stream_handle handle);

/* Returns a copy of the stream's finding, or a clean one, to modify and store with findings_put. */
struct finding findings_copy(const struct findings *findings, struct stream_handle handle);
/* Stores a finding, and flags it unless it is clean. Returns false if memory runs out. */
bool findings_put(struct findings *findings, uint32_t index, const struct finding *finding);

void findings_unflag(struct findings *findings, uint32_t index);
/* Returns the first flagged slot at or after `from`, or UINT32_MAX. */
uint32_t findings_next_flagged(const struct findings *findings, uint32_t from);

void findings_free(struct findings *findings);
