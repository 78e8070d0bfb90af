/* Suggests the name with the smallest edit distance from a misspelt word. */
#include "base/util/did_you_mean.h"

#include "base/util/text.h"

#include <ctype.h>

#define MAX_LENGTH 40

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Returns the edit distance, ignoring case. Swapping two adjacent characters counts as one edit. */
static unsigned distance(struct text a, struct text b)
{
    unsigned edits[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (size_t i = 0; i <= a.length; i++) {
        for (size_t j = 0; j <= b.length; j++) {
            uint64_t best = i + j;
            if (i > 0 && j > 0)
                best = min_u64(min_u64(edits[i - 1][j], edits[i][j - 1]) + 1,
                               edits[i - 1][j - 1] + !same(a.bytes[i - 1], b.bytes[j - 1]));
            if (i > 1 && j > 1 && same(a.bytes[i - 1], b.bytes[j - 2]) &&
                same(a.bytes[i - 2], b.bytes[j - 1]))
                best = min_u64(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = (unsigned)best;
        }
    }
    return edits[a.length][b.length];
}

void did_you_mean_offer(struct did_you_mean *did_you_mean, const char *name)
{
    struct text word = text_from(did_you_mean->word), candidate = text_from(name);
    if (word.length > MAX_LENGTH || candidate.length > MAX_LENGTH)
        return;
    unsigned edits = distance(word, candidate);
    bool close = edits <= max_u64(word.length, candidate.length) / 3 ||
                 (min_u64(word.length, candidate.length) >= 3 &&
                  (text_starts_with(word, candidate) || text_starts_with(candidate, word)));
    if (close && (!did_you_mean->best || edits < did_you_mean->distance)) {
        did_you_mean->best = name;
        did_you_mean->distance = edits;
    }
}
