/* A ring in shared memory with copies of the newest records, so that live delivery reads no file.
 * The writer overwrites old records without waiting. A reader copies a record out, and then checks
 * that it was not overwritten meanwhile. */
#pragma once

#include "shm/log/record.h"

#include <stdatomic.h>

#define RECENT_RING_BYTES (1u << 20)
#define RECENT_POSITIONS 8192
/* Larger records are read from their segment. */
#define RECENT_RECORD_MAX_BYTES (64u << 10)

/* All zeros is an empty ring. Offsets count all the bytes that were ever added. */
struct recent_records {
    _Atomic uint64_t end;                    /* raised before the bytes are written */
    _Atomic uint64_t dropped_through;        /* positions up to here must not be read */
    _Atomic uint64_t ends[RECENT_POSITIONS]; /* where the record at a position ends, or 0 */
    _Atomic uint32_t lengths[RECENT_POSITIONS];
    char bytes[RECENT_RING_BYTES];
};

/* `record` must have been decoded from its encoding. */
void recent_records_add(struct recent_records *ring, const struct record *record);

/* Decodes the record at `position` from a copy that it makes in `copy`. False if the ring does not
 * hold it. */
bool recent_records_read(const struct recent_records *ring, uint64_t position,
                         char copy[RECENT_RECORD_MAX_BYTES], struct record *out);
