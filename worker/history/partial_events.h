/* The events that some stream has sent in part. Half an event cannot be taken back, so one that is
 * evicted meanwhile is copied, once for all of its readers. Until then nothing is copied. */
#pragma once

#include "base/util/hash_table.h"
#include "shm/log/reader.h"

/* For all copies together. Readers of an event that does not fit are cut off, and resume. */
#define SPLIT_BUDGET_BYTES (64u << 20)

/* All zeros is empty. */
struct splits {
    struct hash_table by_position;
    size_t copied_bytes;
};

struct split {
    struct hash_node node; /* its hash is the sequence number */
    size_t readers;
    char *copy;             /* NULL unless it was evicted and rescued */
    struct log_entry entry; /* points into `copy` */
};

/* NULL without memory. */
struct split *splits_join(struct splits *splits, uint64_t position);
void splits_leave(struct splits *splits, struct split *split);

/* Call for each evicted entry. */
void splits_rescue(struct splits *splits, const struct log_entry *entry);

/* Every reader must have left. */
void splits_free(struct splits *splits);
