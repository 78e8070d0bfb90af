/* The manifest is the file that names the index's runs, and holds its owner's state of the same
 * instant. A run that it does not name is left over from a crash. */
#pragma once

#include "shm/topics/shared_state.h"

#define MANIFEST_FILE "index"

struct manifest {
    struct hash_key hash_key;
    uint64_t generation;    /* of the last memtable that the runs hold */
    uint64_t last_position; /* the highest one that has been listed */
    size_t run_count;
    struct run_info runs[INDEX_MAX_RUNS];
};

/* Appends the whole content of the file. */
void manifest_encode(const struct manifest *manifest, struct text state, struct buffer *out);
/* Returns false if the content is damaged. *state points into it. */
bool manifest_decode(struct text content, struct manifest *out, struct text *state);

bool manifest_names_run(const struct manifest *manifest, uint64_t number);

/* The rest block on the disk. */

/* Reads the file into `content`, decodes it, and checks that each run has its size. Returns 0,
 * ENOENT if there is no manifest, EBADMSG if it or a run is damaged, or another errno value. */
int manifest_load(int folder, struct buffer *content, struct manifest *out, struct text *state);
/* Syncs the runs that `saved` does not name, and replaces the file. Returns 0 or an errno value. */
int manifest_save(int folder, const struct manifest *manifest, struct text state,
                  const struct manifest *saved);
/* Removes the run files that the manifest does not name. Returns the highest number of any run,
 * removed or not, because an old worker may still look for a removed one. */
uint64_t manifest_remove_other_runs(int folder, const struct manifest *manifest);
