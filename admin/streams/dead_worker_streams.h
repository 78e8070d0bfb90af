/* Copies of the last streams of dead workers, whose slabs are gone, newest first. */
#pragma once

#include "admin/streams/stream_json.h"

/* Orders the ends of all streams, whichever worker served them. */
struct end_key {
    uint64_t ended_ms;
    uint64_t serial;
    uint64_t position; /* in the worker's ring of ended streams */
};

bool end_key_is_older(struct end_key a, struct end_key b);

struct grave {
    struct end_key key;
    struct view view;
    size_t text_length;
    char text[];
};

struct graveyard;

/* NULL without memory. */
struct graveyard *graveyard_new(void);
void graveyard_free(struct graveyard *graveyard);

/* Takes in a dead worker's last ended streams and some thousands of its live ones. */
void graveyard_bury(struct graveyard *graveyard, const struct worker_slot *worker_slot,
                    uint64_t died_ms);

/* The newest grave that is older than `key`, or NULL. It lasts until the next burial. */
const struct grave *graveyard_before(const struct graveyard *graveyard, struct end_key key);
