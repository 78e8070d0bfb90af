/* Walks over the positions of a selection one at a time, and finds the position of a time. Each
 * call does a bounded amount of work. */
#pragma once

#include "shm/topics/selection.h"

#define WALK_PAGE_POSITIONS 128

enum walk_result {
    WALK_FOUND,
    WALK_AGAIN, /* it has made progress, but has no result yet */
    WALK_END,
    WALK_RETRY, /* the index or the log cannot be read for now */
};

/* To start, set the first three members and leave the rest zero. */
struct walk {
    uint64_t after, through; /* the range that has not been looked up yet */
    bool is_backwards;
    uint64_t positions[WALK_PAGE_POSITIONS];
    size_t count;
    size_t taken; /* the caller increments this to pass a position */
};

/* Gives the next position, without passing it. */
enum walk_result walk_peek(struct walk *walk, const struct selection *selection,
                           uint64_t *position);

/* A binary search over the entries of every topic. To start, set `time_us`, set `high` to the
 * committed position, and leave the rest zero. */
struct time_search {
    uint64_t time_us;
    uint64_t low;  /* the last position that is known to be earlier than the time, or 0 */
    uint64_t high; /* no retained entry after this one is earlier */
    uint64_t middle;
    bool is_probing; /* `probe` is looking for the first retained entry after `middle` */
    struct walk probe;
};

/* Uses only the readers of `readers`. After WALK_END, the result is in `low`. */
enum walk_result time_search_step(struct time_search *search, const struct selection *readers);
