/* Finds the patterns that match a topic, without trying all of them.
 *
 * A word is a run of letters and digits. Each pattern is filed under one word of its fixed text: of
 * those with which a word of every matching topic must start, the one that the fewest other
 * patterns are filed under. So "/{shop}/orders/1234" is soon filed under "1234", and is tried only
 * for topics that have a word which starts with that. A pattern with no such word is tried for
 * every topic. */
#pragma once

#include "base/pattern/topic_pattern.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"

/* Only this much of a word counts. It holds any part of a UUID, and a ULID. */
#define PATTERN_WORD_BYTES 32

/* Embed one of these for each pattern. */
struct indexed_pattern {
    struct topic_pattern *pattern; /* set by the caller, and borrowed */
    struct list link;
    struct pattern_bucket *bucket;
};

struct pattern_index {
    struct hash_key secret;
    struct list groups; /* one for each base URL that is in use */
    uint64_t searches;
};

void pattern_index_init(struct pattern_index *index, const struct hash_key *secret);

/* Returns false if memory runs out. An index without patterns holds no memory. */
bool pattern_index_add(struct pattern_index *index, struct indexed_pattern *entry);
void pattern_index_remove(struct indexed_pattern *entry);

typedef void pattern_visitor(void *context, struct indexed_pattern *entry);

/* Visits each pattern that matches, once. When the matches have cost `budget`, the remaining
 * candidates are visited without being tried. The visitor must not change the index. Returns the
 * cost, in which such a candidate counts as 1. */
size_t pattern_index_search(struct pattern_index *index, struct text topic, size_t budget,
                            pattern_visitor *visit, void *context);
