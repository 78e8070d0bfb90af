/* Keeps the `capacity` names with the highest scores, out of any number of names, in bounded
 * memory.
 *
 * When it is full, top_k_offer replaces the lowest entry if the new name scores more. Scores
 * counted with top_k_increment are exact until it is full. After that, a new name replaces the
 * lowest entry and inherits its score (the Space-Saving algorithm), so any name with more than
 * 1/capacity of all increments is certain to be kept. */
#pragma once

#include "base/util/hash_table.h"

/* With every field but `capacity` zero, it is empty. */
struct top_k {
    size_t capacity, count;
    struct top_k_entry **heap; /* a min-heap by score */
    struct hash_table names;
    struct hash_key key;
    bool failed; /* memory ran out */
};

void top_k_init(struct top_k *top_k, size_t capacity);
void top_k_free(struct top_k *top_k);

/* Offers a name with its final score. Each name may be offered only once. */
void top_k_offer(struct top_k *top_k, struct text name, uint64_t score);
/* Adds 1 to a name's score. */
void top_k_increment(struct top_k *top_k, struct text name);

/* These two require that there is at least one entry. */
struct text top_k_lowest(const struct top_k *top_k);
void top_k_remove_lowest(struct top_k *top_k);
