/* A publication is one request to change topics: to publish, finish, touch or delete. It may come
 * over HTTP or over an admin socket. It points to its texts and does not own them. */
#pragma once

#include "base/model/topic.h"
#include "base/util/buffer.h"
#include "base/util/error.h"

/* The limit on an event's name and on an idempotency key. */
#define PUBLICATION_NAME_MAX_BYTES 256

enum publication_kind {
    PUBLICATION_PUBLISH, /* publishes an event or, if there is no data, finishes the topics */
    PUBLICATION_TOUCH,   /* restarts the topics' timers; uses only `topics` and `finish_after_ms` */
    PUBLICATION_DELETE,  /* uses only `topics`, which are selectors */
};

struct publication {
    const struct text *topics;
    size_t topic_count;
    enum publication_kind kind;
    struct text data;         /* if absent, there is no event and the topics are only finished */
    struct text event;        /* the event's name; absent for an unnamed event */
    struct text key;          /* the idempotency key; may be absent */
    struct text subject;      /* from the publisher's token; may be absent */
    bool final;               /* finish the topics after this event */
    uint64_t finish_after_ms; /* 0 if not given */
    /* These two count only for the topics that this event creates. */
    bool first;      /* the topic starts here, so no earlier loss counts against it */
    uint64_t ttl_ms; /* delete the topic after this long without a write; 0 if not given */
};

/* Checks the topics, the name, the key and the data. Fails with bad_request or too_large. */
bool publication_check(const struct publication *publication, size_t max_topics,
                       size_t max_data_bytes, struct error *error);

/* The data is encoded last and without a length, so the caller may append more data afterwards. */
void publication_encode(const struct publication *publication, struct buffer *out);

/* Returns false if the encoding is malformed; use publication_check for the values. The topics are
 * stored in `topics`, and all texts point into `encoded`. */
bool publication_decode(struct text encoded, struct publication *out,
                        struct text topics[SELECTORS_MAX]);
