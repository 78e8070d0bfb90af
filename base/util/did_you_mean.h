/* Picks, from a set of names, the one that a misspelt word was probably meant to be. */
#pragma once

/* Set `word`, offer each name, then read `best`: NULL if none came close. */
struct spelling {
    const char *word;
    const char *best;
    unsigned distance;
};

void spelling_offer(struct spelling *spelling, const char *name);
