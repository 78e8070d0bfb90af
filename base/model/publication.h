/* What a publisher asks for, however the request arrived. It borrows all of its texts. */
#pragma once

#include "base/model/topic.h"
#include "base/util/buffer.h"
#include "base/util/error.h"

#define PUBLICATION_NAME_MAX_BYTES 256 /* of an event's name, and of an idempotency key */

struct publication {
    const struct text *topics;
    size_t topic_count;
    struct text data;         /* absent: no event; only finish the topics */
    struct text event;        /* absent: an unnamed event */
    struct text key;          /* absent: not idempotent */
    bool final;               /* finish the topics after this event */
    uint64_t finish_after_ms; /* 0: none given */
};

/* Checks the topics, the name, the key and the data. Fails with bad_request or too_large. */
bool publication_check(const struct publication *publication, size_t max_topics,
                       size_t max_data_bytes, struct error *error);

/* The data comes last and has no length, so more of it may be appended to the encoding. */
void publication_encode(const struct publication *publication, struct buffer *out);

/* False if malformed. Checks the shape alone. `topics` receives the topics. */
bool publication_decode(struct text encoded, struct publication *out,
                        struct text topics[SELECTORS_MAX]);
