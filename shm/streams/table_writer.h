/* A worker's interface to its stream table. The table is readable after every single store, so the
 * worker may be killed at any point. The free lists are private to the worker. */
#pragma once

#include "shm/streams/table_reader.h"

struct stream_table_writer;

/* Maps the table. The caller still owns `fd`. Returns NULL, with errno set, on failure. */
struct stream_table_writer *stream_table_writer_open(int fd);
void stream_table_writer_close(struct stream_table_writer *writer);

/* Returns the table for use with the functions of table_reader.h. */
const struct stream_table *stream_table_writer_table(const struct stream_table_writer *writer);

/* Update the counters with counter_add. Do not change the counts of streams by state, protocol or
 * reason, or of opened streams: the functions below maintain them. */
struct stream_counters *stream_table_writer_counters(struct stream_table_writer *writer);
struct degradation_table *stream_table_writer_degradations(struct stream_table_writer *writer);
struct refusal_log *stream_table_writer_refusals(struct stream_table_writer *writer);
struct wake_filter *stream_table_writer_wake_filter(struct stream_table_writer *writer);

/* NOLINTNEXTLINE(readability-non-const-parameter): the builtin writes it. */
static inline void counter_add(uint64_t *counter, int64_t change)
{
    __atomic_store_n(counter, *counter + (uint64_t)change, __ATOMIC_RELEASE);
}

void stream_table_set_loop_heartbeat(struct stream_table_writer *writer,
                                     const struct loop_heartbeat *loop_heartbeat);
void stream_table_observe_latency(struct stream_table_writer *writer, uint64_t us);

/* Allocates a slot in the state OPENING. Returns false if there is no free slot or no room for
 * text. */
bool stream_table_open(struct stream_table_writer *writer, const struct stream_identity *identity,
                       const struct text *selectors, size_t selector_count, uint64_t now_ms,
                       struct stream_handle *out);

/* Starts loading the slot into the CPU cache. */
void stream_table_prefetch(const struct stream_table_writer *writer, uint32_t index);

struct stream_status stream_table_status(const struct stream_table_writer *writer, uint32_t index);
struct stream_handle stream_table_handle(const struct stream_table_writer *writer, uint32_t index);
uint64_t stream_table_opened_ms(const struct stream_table_writer *writer, uint32_t index);
uint64_t stream_table_sent_bytes(const struct stream_table_writer *writer, uint32_t index);
/* True if the handle refers to a live stream. It is safe to pass a stale or invalid handle. */
bool stream_table_is_current(const struct stream_table_writer *writer, struct stream_handle handle);

/* Stores a live slot's next status. STATE_FREE releases the slot and counts the end reason. */
void stream_table_set_status(struct stream_table_writer *writer, uint32_t index,
                             struct stream_status next, uint64_t now_ms);

void stream_table_add_sent(struct stream_table_writer *writer, uint32_t index, uint64_t events,
                           uint64_t bytes);
/* `position` is that of the last id that has been written to the stream. */
void stream_table_set_position(struct stream_table_writer *writer, uint32_t index,
                               uint64_t position);
/* The new gaps stand for losses up to the position `through`. */
void stream_table_add_gaps(struct stream_table_writer *writer, uint32_t index, uint64_t count,
                           uint64_t through);
void stream_table_set_behind(struct stream_table_writer *writer, uint32_t index, uint64_t behind);
void stream_table_set_deadline(struct stream_table_writer *writer, uint32_t index,
                               uint64_t deadline_ms);
void stream_table_set_cause(struct stream_table_writer *writer, uint32_t index,
                            enum stream_cause cause, uint64_t since_ms);
