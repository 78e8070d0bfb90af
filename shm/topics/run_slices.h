/* Reads the keys of several runs in order, each with its newest value, and keeps the result in
 * private memory.
 *
 * A run stores a key's postings beside its value. So in a long history, a scan reads about one
 * block for each key in each run. A slice is a range of consecutive keys, combined from all runs
 * and without postings. Runs are immutable, so a slice is good until the set of runs changes, and
 * a scan that finds its slices reads no run. One thread at a time may use a cache. */
#pragma once

#include "shm/topics/run.h"

#define RUN_SLICES 32

/* An absent key counts as the highest. */
static inline struct text lower_key(struct text a, struct text b)
{
    return b.bytes && (!a.bytes || text_compare(b, a) < 0) ? b : a;
}

struct run_slice;

/* A zeroed struct is empty. Each slice takes 16 KiB, from its first use on. */
struct run_slices {
    struct run_slice *slices[RUN_SLICES];
    uint64_t uses;
};

/* Call this when the set of runs changes. */
void run_slices_forget(struct run_slices *cache);
void run_slices_free(struct run_slices *cache);

/* Set the first group of fields, and leave the rest zero. A cache has one cursor at a time. */
struct slice_cursor {
    struct run_slices *cache;
    struct block_cache *blocks;
    struct run *runs; /* newest first */
    size_t run_count;
    struct text prefix; /* runs are not read beyond the first key that lacks it */

    const struct run_slice *slice;
    size_t index;
    struct text key;   /* absent: the runs have no more keys */
    struct text value; /* empty: the key has none */
};

/* Both move to the next key: after `after`, or after the cursor's own. If no slice has that key,
 * they read up to `wanted` keys from the runs, and at least one. */
enum index_result slice_cursor_seek(struct slice_cursor *cursor, struct text after, size_t wanted);
enum index_result slice_cursor_next(struct slice_cursor *cursor, size_t wanted);
