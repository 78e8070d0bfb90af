/* Reads a run: an immutable file that holds a B-tree of entries and a Bloom filter of their keys.
 * docs/reference/topic-index.md describes the bytes.
 *
 * A key has one or more entries, each with up to RUN_ENTRY_POSTINGS of its postings. Entries are
 * sorted by key and then by `bound`. A key's last entry has the bound RUN_LAST_BOUND and holds the
 * value. In its other entries, the bound is the entry's highest posting. So one search finds either
 * a key's value or any part of its list.
 *
 * No content of a file can make these functions read out of bounds or loop. */
#pragma once

#include "shm/topics/block_cache.h"
#include "shm/topics/keys.h"

#define RUN_ENTRY_POSTINGS 128
#define RUN_LAST_BOUND UINT64_MAX
#define RUN_MAX_HEIGHT 16

/* A key sets RUN_FILTER_PROBES bits, all in one 64-byte line of the filter. */
#define RUN_FILTER_LINE_BYTES 64
#define RUN_FILTER_BLOCK_LINES 31
#define RUN_FILTER_BLOCK_BYTES ((size_t)RUN_FILTER_BLOCK_LINES * RUN_FILTER_LINE_BYTES)
#define RUN_FILTER_PROBES 6

/* Describes a run. The manifest stores it, so the file needs no footer. */
struct run_info {
    uint64_t number; /* in the file's name; never 0, and never used again */
    uint64_t bytes, keys;
    uint64_t first_generation; /* of the oldest memtable that went into it */
    uint64_t after, through;   /* its positions are in the range (after, through] */
    struct block_ref root;
    uint64_t height; /* 1 if the root is a leaf */
    uint64_t filter_offset, filter_blocks;
};

struct run {
    struct run_info info;
    struct run_file file;
};

static inline struct run run_from(const struct run_info *info)
{
    return (struct run){*info, {info->number, -1}};
}

static inline size_t run_filter_line(uint64_t hash, uint64_t filter_blocks)
{
    return (hash >> 32) * (filter_blocks * RUN_FILTER_BLOCK_LINES) >> 32;
}

/* Which bit of its line a key's probe number `probe` tests. */
static inline unsigned run_filter_bit(uint64_t hash, unsigned probe)
{
    return (hash * UINT64_C(0x9e3779b97f4a7c15) >> (55 - 9 * probe)) % 512;
}

/* Its texts point into a block. */
struct run_entry {
    struct text key; /* absent: there is no such entry */
    uint64_t bound;
    enum value_state state;
    struct text value;
    uint64_t previous; /* the bound of the key's entry before this one, or 0 */
    struct text postings;
};

/* Finds the key's first entry whose bound is at least `bound`. The entry is valid until the cache
 * is used again. */
enum index_result run_find(struct run *run, struct block_cache *cache, const struct index_key *key,
                           uint64_t bound, struct run_entry *out);

/* Returns false if they are malformed. */
bool run_entry_postings(const struct run_entry *entry, uint64_t out[RUN_ENTRY_POSTINGS],
                        size_t *count);

/* Reads entries in order. It has a copy of its leaf, so cursors may share a cache. Set `run` and
 * `cache`, leave the rest zero, and free `leaf` in the end. */
struct run_cursor {
    struct run *run;
    struct block_cache *cache;
    struct buffer leaf;
    size_t index;
    struct run_entry entry;
};

/* Moves to the first entry that sorts after this key and bound. `key` may be the cursor's own. */
enum index_result run_cursor_seek(struct run_cursor *cursor, struct text key, uint64_t bound);
enum index_result run_cursor_next(struct run_cursor *cursor);
/* Moves to the last entry of the cursor's key, which has the value, unless it is there. */
enum index_result run_cursor_skip_postings(struct run_cursor *cursor);
