/* The audit's findings for one worker, by slot. Memory is taken a page of slots at a time, and only
 * where something was found. All zeros is an empty table.
 *
 * A finding is flagged while it needs attention. It outlives its stream, unflagged, so that the
 * list of ended streams can say why one leaked. */
#pragma once

#include "shm/streams/table_reader.h"

#define FINDINGS_PER_PAGE 1024

/* What the audit remembers of one stream. All zeros but for the generation is a clean record. */
struct finding {
    uint32_t generation;
    uint8_t leak;                          /* the cause suspected, or CAUSE_NONE */
    bool is_confirmed;                     /* then `leak` never changes again */
    uint8_t stall;                         /* the cause that the kernel suggests, or CAUSE_NONE */
    bool is_reported_stuck;                /* watchers have been told so */
    uint64_t leak_due_ms;                  /* the earliest second sighting */
    uint64_t leak_ticks, leak_deadline_ms; /* at the first sighting */
    uint64_t stall_since_ms, stall_acknowledged_bytes;
};

struct findings {
    struct findings_page *pages[STREAM_TABLE_MAX_SLOTS / FINDINGS_PER_PAGE];
    uint32_t page_limit; /* no page from here on exists */
};

/* NULL if nothing is recorded for this generation. */
const struct finding *findings_get(const struct findings *findings, struct stream_handle handle);

/* The stream's finding, or a clean one, to change and put back. */
struct finding findings_copy(const struct findings *findings, struct stream_handle handle);
/* Flags it if it holds anything. False without memory. */
bool findings_put(struct findings *findings, uint32_t index, const struct finding *finding);

void findings_unflag(struct findings *findings, uint32_t index);
/* The first flagged slot at or after `from`, or UINT32_MAX. */
uint32_t findings_next_flagged(const struct findings *findings, uint32_t from);

void findings_free(struct findings *findings);
