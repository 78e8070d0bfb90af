/* A reference to one stream of a worker that stays safe to hold after the stream has ended. */
#pragma once

#include <stdint.h>

struct stream_handle {
    uint32_t index;      /* of the slot in the worker's stream table */
    uint32_t generation; /* changes each time the slot is reused */
};
