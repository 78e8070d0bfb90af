/* Reads the history through a set of selectors: which positions they pick, whether the entry at one
 * of those may be read, and what they have lost. Subscriptions and the `history` command share it.
 *
 * Nothing is kept between calls, so a walk resumes by passing its last position again. To miss no
 * loss, ask for a page of positions first and for the losses afterwards, and ask for the losses
 * again whenever an entry is SELECTED_GONE. */
#pragma once

#include "base/pattern/topic_pattern.h"
#include "shm/log/reader.h"
#include "shm/topics/read_grants.h"
#include "shm/topics/topic_reader.h"

/* The largest capacity of a page. */
#define SELECTION_PAGE_POSITIONS 512

struct selection {
    struct log_reader *log;
    struct topic_reader *topics;
    const struct text *selectors; /* valid, and in the order of selection_sort */
    size_t count;
    bool has_deep_wildcard; /* selector_is_deep is true for one of them */
    /* NULL, or for each selector NULL or a pattern that narrows it. The order is then free. */
    const struct topic_pattern *const *patterns;
    const struct read_grants *grants; /* NULL if the reader has none */
};

void selection_sort(struct text *selectors, size_t count);

/* True for a wildcard below TOPIC_PREFIX_DEPTH, which shares its ancestor's positions and row. */
bool selector_is_deep(struct text selector);

/* True if one of the selectors matches every topic that `other`, a topic or a selector, matches. */
bool selection_covers(const struct selection *selection, struct text other);

/* One page of the positions in the range (after, through], each once, oldest or newest first. It
 * costs one lookup for each selector. */
enum index_result selection_forwards(const struct selection *selection, uint64_t after,
                                     uint64_t through, struct position_page *page);
enum index_result selection_backwards(const struct selection *selection, uint64_t after,
                                      uint64_t through, struct position_page *page);

/* The position up to which every selector has been deleted whole, or 0. Nothing up to there is
 * readable, so a walk can start after it. */
enum index_result selection_deleted_through(const struct selection *selection, uint64_t *out);

/* The selectors' losses after a position, each the highest among them; see topic_reader_loss.
 * `first` is the lowest. */
enum index_result selection_loss(const struct selection *selection, uint64_t after, bool exact,
                                 struct topic_loss *out);

/* With several selected topics, an entry gets the first of these that is true for any of them. */
enum selected {
    SELECTED_READABLE,
    SELECTED_TRIMMED, /* hidden by max_events */
    SELECTED_EVICTED, /* evicted, although the log still holds it */
    SELECTED_ERASED,  /* deleted */
    SELECTED_NONE,    /* no selector matches it, or the reader lacks the grant that it needs */

    SELECTED_DELETION, /* the entry is a deletion, and has not been matched with the selectors */

    /* With these, *entry is not set. */
    SELECTED_GONE,    /* the log no longer holds it; selection_loss says why */
    SELECTED_DAMAGED, /* LOG_DAMAGED */
    SELECTED_RETRY,   /* the log or the topic index cannot answer yet */
};

/* Reads the entry at a position that one of the walks above has returned. *topic becomes the first
 * selected topic for which the result is true. Both are valid until the log is read again. */
enum selected selection_read(const struct selection *selection, uint64_t position,
                             struct log_entry *entry, struct text *topic);
