/* A worker's side of its slab. Every store leaves the slab fit to read, so the worker may be killed
 * anywhere. The free lists are private to the worker. */
#pragma once

#include "shm/streams/table_reader.h"

struct slab_writer;

/* Does not keep the descriptor. NULL, with errno set, on failure. */
struct slab_writer *slab_writer_open(int fd);
void slab_writer_close(struct slab_writer *writer);

/* For reading back what was written. */
const struct slab *slab_writer_slab(const struct slab_writer *writer);

/* Update these with slab_count. Streams' own counts move with the calls below, and only there. */
struct slab_counters *slab_writer_counters(struct slab_writer *writer);

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it. */
static inline void slab_count(uint64_t *counter, int64_t change)
{
    __atomic_store_n(counter, *counter + (uint64_t)change, __ATOMIC_RELEASE);
}

void slab_post_pulse(struct slab_writer *writer, const struct slab_pulse *pulse);
void slab_observe_latency(struct slab_writer *writer, uint64_t us);

/* Takes a slot from FREE to OPENING. False if the slots or the room for text are used up. */
bool slab_open(struct slab_writer *writer, const struct stream_identity *identity,
               const struct text *selectors, size_t selector_count, uint64_t now_ms,
               struct stream_handle *out);

/* A hint that the slot is about to be used. */
void slab_prefetch(const struct slab_writer *writer, uint32_t index);

struct stream_status slab_status(const struct slab_writer *writer, uint32_t index);
struct stream_handle slab_handle(const struct slab_writer *writer, uint32_t index);
uint64_t slab_opened_ms(const struct slab_writer *writer, uint32_t index);
/* True while the stream that the handle names is live. Any handle may be asked about. */
bool slab_holds(const struct slab_writer *writer, struct stream_handle handle);

/* Stores a live slot's next status. FREE releases the slot and counts its reason. */
void slab_move(struct slab_writer *writer, uint32_t index, struct stream_status next,
               uint64_t now_ms);

void slab_post_sent(struct slab_writer *writer, uint32_t index, uint64_t events, uint64_t bytes);
void slab_post_behind(struct slab_writer *writer, uint32_t index, uint64_t behind);
void slab_post_deadline(struct slab_writer *writer, uint32_t index, uint64_t deadline_ms);
void slab_post_cause(struct slab_writer *writer, uint32_t index, enum stream_cause cause,
                     uint64_t since_ms);
