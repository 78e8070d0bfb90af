/* Picks, from a set of names, the one that a misspelt word was probably meant to be. */
#pragma once

/* Set `word`, call did_you_mean_offer with each valid name, then read `best`. It is NULL if no name
 * was close. */
struct did_you_mean {
    const char *word;
    const char *best;
    unsigned distance;
};

void did_you_mean_offer(struct did_you_mean *did_you_mean, const char *name);
