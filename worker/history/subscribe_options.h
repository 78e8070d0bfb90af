/* What a subscriber asks for. It borrows all of its texts. */
#pragma once

#include "worker/history/encoder.h"

enum replay {
    REPLAY_NONE,
    REPLAY_ALL,
    REPLAY_LATEST,
};

struct subscribe_options {
    const struct text *selectors; /* valid, at least one, and no two alike */
    size_t selector_count;
    struct text cursor; /* the id to resume after, not yet checked; empty for none */
    enum replay replay; /* ignored when there is a cursor */
    const struct encoder *encoder;
};

/* The id for a stream's first event: the client's cursor if it is well-formed, and otherwise
 * empty. Some clients forget their cursor when they connect, and would lose it on a quiet topic. */
static inline struct text cursor_to_repeat(struct text cursor)
{
    struct event_id id;
    return event_id_parse(cursor, &id) ? cursor : TEXT("");
}
