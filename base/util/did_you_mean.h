/* Picks, from a set of names, the one that a misspelt word was probably meant to be. */
#pragma once

/* Set `word`, offer each name, then read `best`: NULL if none came close. */
struct did_you_mean {
    const char *word;
    const char *best;
    unsigned distance;
};

void did_you_mean_offer(struct did_you_mean *did_you_mean, const char *name);
