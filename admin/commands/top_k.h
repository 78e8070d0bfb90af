/* The names with the highest scores, out of any number, in bounded memory.
 *
 * A newcomer to a full ranking displaces the lowest entry if it scores more. Scores that are added
 * up are exact until the ranking is full; from then on the newcomer inherits the score that it
 * displaces (the Space-Saving algorithm), so a name that has more than its share stays. */
#pragma once

#include "base/util/hash_table.h"

/* All zeros but for the capacity is an empty ranking. */
struct ranking {
    size_t capacity, count;
    struct rank **heap; /* the lowest score first */
    struct hash_table names;
    struct hash_key key;
    bool failed; /* memory ran out */
};

void ranking_init(struct ranking *ranking, size_t capacity);
void ranking_free(struct ranking *ranking);

/* For a name that comes once, with its whole score. */
void ranking_offer(struct ranking *ranking, struct text name, uint64_t score);
/* For a name that comes once for each point. */
void ranking_add_point(struct ranking *ranking, struct text name);

/* The ranking must not be empty. */
struct text ranking_lowest(const struct ranking *ranking);
void ranking_drop_lowest(struct ranking *ranking);
