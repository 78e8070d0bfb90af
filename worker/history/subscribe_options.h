/* What a subscriber asks for. It borrows all of its texts. */
#pragma once

#include "base/pattern/topic_pattern.h"
#include "shm/topics/read_grants.h"
#include "worker/history/encoder.h"

enum replay {
    REPLAY_NONE,
    REPLAY_ALL,
    REPLAY_LATEST, /* the newest event of each topic */
    REPLAY_LAST,   /* the last `replay_count` events */
};

struct subscribe_options {
    const struct text *selectors; /* valid, at least one, and no two alike */
    size_t selector_count;
    /* NULL, or for each selector NULL or the pattern whose source it is. Patterns do not go with
     * REPLAY_LATEST, `conflate`, `reports_caught_up` or `reports_deletions`. */
    struct topic_pattern *const *patterns;
    /* If not NULL, what the stream adds to presence, in place of its subject on its topics. */
    const struct presence_member *members;
    size_t member_count;
    struct text cursor; /* the id to resume after, not yet checked; empty for none */
    /* Ignored when there is a cursor, except REPLAY_LATEST with `conflate` and an unknown one. */
    enum replay replay;
    uint64_t replay_count;
    bool conflate;          /* while behind or resuming, send only each topic's newest event */
    bool reports_caught_up; /* call the encoder's `caught_up` after the replay */
    bool reports_deletions; /* call the encoder's `deleted`, instead of reporting a gap */
    bool watches_presence;  /* call the encoder's `presence` and `presence_change` */
    const struct encoder *encoder;
    struct read_grants *grants; /* the subscription takes a reference; NULL for none */
};

/* A stream has one byte for a set of its selectors, so those from the eighth on share a bit. */
static inline uint8_t selector_bit(size_t index)
{
    return (uint8_t)(1u << min_u64(index, 7));
}

/* The id for a stream's first event: the client's cursor if it is well-formed, and otherwise
 * empty. Some clients forget their cursor when they connect, and would lose it on a quiet topic. */
static inline struct text cursor_to_repeat(struct text cursor)
{
    struct event_id id;
    return event_id_parse(cursor, &id) ? cursor : TEXT("");
}
