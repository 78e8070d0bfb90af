/* Finds a worker's streams by subject or by selector, without looking at the others.
 *
 * Streams are linked into a fixed number of lists by the hash of each subject and selector. No text
 * is stored, so a list also holds a few streams that do not match, and the caller must check each.
 * A stream's first selector takes 8 bytes. A subject, and each further selector, takes 16. */
#pragma once

#include "base/model/stream_filter.h"

struct stream_lookup;

/* Returns NULL if memory runs out, or if the kernel gives no random key. */
struct stream_lookup *stream_lookup_new(void);
void stream_lookup_free(struct stream_lookup *lookup);

/* Makes sure that the next stream_lookup_add has room. Returns false if memory runs out. */
bool stream_lookup_reserve(struct stream_lookup *lookup, size_t selector_count);
/* `subject` may be absent. There must be at least one selector. */
void stream_lookup_add(struct stream_lookup *lookup, uint32_t slot, struct text subject,
                       const struct text *selectors, size_t selector_count);
void stream_lookup_remove(struct stream_lookup *lookup, uint32_t slot);

/* Returns the position at which to start looking for a filter that has a subject or a topic. */
uint32_t stream_lookup_start(const struct stream_lookup *lookup,
                             const struct stream_filter *filter);
/* Gives the next candidate and advances *position, or returns false at the end. A stream may come
 * more than once. Streams that were added after the start do not come. */
bool stream_lookup_next(const struct stream_lookup *lookup, uint32_t *position, uint32_t *slot);
/* A removal can invalidate a position, except for the one that is registered here. Pass NULL before
 * that variable goes away. */
void stream_lookup_track(struct stream_lookup *lookup, uint32_t *position);

/* Marks a subject, or with a `change` of -1 takes one mark away. */
void stream_lookup_mark_subject(struct stream_lookup *lookup, struct text subject, int change);
/* True if the stream's subject is marked, and rarely for another subject with a similar hash. */
bool stream_lookup_is_marked(const struct stream_lookup *lookup, uint32_t slot);
