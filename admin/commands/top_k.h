/* The names with the highest scores, out of any number, in bounded memory.
 *
 * A newcomer to a full ranking displaces the lowest entry if it scores more. Scores that are added
 * up are exact until the ranking is full; from then on the newcomer inherits the score that it
 * displaces (the Space-Saving algorithm), so a name that has more than its share stays. */
#pragma once

#include "base/util/hash_table.h"

/* All zeros but for the capacity is an empty ranking. */
struct top_k {
    size_t capacity, count;
    struct top_k_entry **heap; /* the lowest score first */
    struct hash_table names;
    struct hash_key key;
    bool failed; /* memory ran out */
};

void top_k_init(struct top_k *top_k, size_t capacity);
void top_k_free(struct top_k *top_k);

/* For a name that comes once, with its whole score. */
void top_k_offer(struct top_k *top_k, struct text name, uint64_t score);
/* For a name that comes once for each point. */
void top_k_increment(struct top_k *top_k, struct text name);

/* The ranking must not be empty. */
struct text top_k_lowest(const struct top_k *top_k);
void top_k_remove_lowest(struct top_k *top_k);
