/* Writes and reads the ring of recent records. */
#include "shm/log/recent_records.h"

void recent_records_add(struct recent_records *ring, const struct record *record)
{
    size_t index = record->position % RECENT_POSITIONS;
    if (record->length > RECENT_RECORD_MAX_BYTES) {
        ring->ends[index] = 0;
        return;
    }
    /* A record never wraps around the end of the ring. */
    uint64_t start = ring->end;
    uint64_t room = RECENT_RING_BYTES - start % RECENT_RING_BYTES;
    if (record->length > room)
        start += room;
    uint64_t end = start + record->length;
    atomic_store_explicit(&ring->end, end, memory_order_relaxed);
    /* A reader of the old entry must not pair its end with the new length. */
    atomic_store_explicit(&ring->ends[index], 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    memcpy(ring->bytes + start % RECENT_RING_BYTES, record_encoding(record).bytes, record->length);
    atomic_store_explicit(&ring->lengths[index], record->length, memory_order_relaxed);
    atomic_store_explicit(&ring->ends[index], end, memory_order_release);
}

bool recent_records_read(const struct recent_records *ring, uint64_t position,
                         char copy[RECENT_RECORD_MAX_BYTES], struct record *out)
{
    size_t index = position % RECENT_POSITIONS;
    uint64_t end = ring->ends[index];
    uint32_t length = ring->lengths[index];
    if (end == 0 || ring->ends[index] != end || position <= ring->dropped_through)
        return false;
    uint64_t start = end - length;
    memcpy(copy, ring->bytes + start % RECENT_RING_BYTES, length);
    atomic_thread_fence(memory_order_acquire);
    if (ring->end > start + RECENT_RING_BYTES)
        return false;
    record_view(copy, out);
    return out->position == position;
}
