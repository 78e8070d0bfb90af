/* Makes a run from a memtable, or from several runs, and chooses which runs to merge. The functions
 * that write block, so call them on a job thread. They return 0 or an errno value. */
#pragma once

#include "shm/topics/shared_state.h"

#include <errno.h>

/* The result when an input run is damaged. */
#define MERGE_DAMAGED EBADMSG

/* Where a new run goes. info.number is set beforehand. A run without keys has no file. */
struct merge_output {
    int folder;
    struct hash_key hash_key;
    struct run_info info;
};

/* Nothing may change the memtable meanwhile. Leaves `after` and `through` as they are. */
int merge_memtable(struct memtable_ref memtable, size_t keys, struct merge_output *output);

enum merge_verdict {
    MERGE_KEEP,
    MERGE_REMOVE, /* the key has no value from now on */
    MERGE_DROP,   /* likewise, and any older value would get the same verdict */
};

/* Decides what a merge leaves out. Embed it in the struct that holds its state. */
struct merge_filter {
    bool (*keeps_posting)(struct merge_filter *filter, uint64_t posting);
    enum merge_verdict (*judge)(struct merge_filter *filter, struct text key, struct text value);
};

struct merge_input {
    struct run_info runs[INDEX_MAX_RUNS]; /* neighbours, oldest first */
    size_t count;
    bool has_oldest; /* no run is older, so removals need not be recorded */
    struct merge_filter *filter;
    _Atomic bool is_cancelled; /* makes the merge fail soon with ECANCELED */
};

int merge_runs(struct merge_input *input, struct merge_output *output);

/* Returns how many of the newest runs should be merged now, or 0. */
size_t merge_choose(const struct run_info *runs, size_t count);
