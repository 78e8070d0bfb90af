/* Writes one run file (shm/topics/run.h) from keys in sorted order. It blocks, so use it on a job
 * thread. Its memory is the Bloom filter, of at most 8 MiB, and about 100 KiB of buffers. */
#pragma once

#include "shm/topics/run.h"

struct run_writer;

/* `most_keys` sizes the filter. Returns NULL, with errno set, on failure. */
struct run_writer *run_writer_new(int folder, uint64_t number, const struct hash_key *hash_key,
                                  uint64_t most_keys);

/* For each key, add its postings in increasing order and then end it. A key with no postings and
 * the state VALUE_UNSET is left out. */
void run_writer_add_posting(struct run_writer *writer, struct text key, uint64_t posting);
void run_writer_end_key(struct run_writer *writer, struct text key, enum value_state state,
                        struct text value);

/* Makes the writer fail, unless it has already. */
void run_writer_fail(struct run_writer *writer, int errnum);
bool run_writer_has_failed(const struct run_writer *writer);

/* Frees the writer, and fills in all of *info but `first_generation`, `after` and `through`.
 * Returns 0 or an errno value. The file is not synced. It is removed if writing failed, or if it
 * has no keys. */
int run_writer_finish(struct run_writer *writer, struct run_info *info);
