/* A publication is one request to change topics: to publish, finish, touch or delete. It may come
 * over HTTP or over an admin socket. It points to its texts and does not own them. */
#pragma once

#include "base/model/topic.h"
#include "base/util/buffer.h"
#include "base/util/error.h"

/* The limit on an event's name and on an idempotency key. */
#define PUBLICATION_NAME_MAX_BYTES 256

/* The limits on an id that the publisher chose, and on the digits of a retry field. */
#define PUBLICATION_ID_MAX_BYTES 1024
#define PUBLICATION_RETRY_MAX_BYTES DECIMAL_BYTES

/* What a Mercure update has beyond an event. It is all zeros for any other event. */
struct update_fields {
    bool is_public, is_private; /* exactly one is set */
    struct text id;             /* the publisher's own; may be absent */
    struct text retry;          /* digits; may be absent */
};

static inline bool update_is_set(const struct update_fields *update)
{
    return update->is_public || update->is_private;
}

/* Fails with bad_request if the id or the retry field could not be written to a stream. */
bool update_check(const struct update_fields *update, struct error *error);

enum publication_kind {
    PUBLICATION_PUBLISH, /* publishes an event or, if there is no data, finishes the topics */
    PUBLICATION_TOUCH,   /* restarts the topics' timers; has no data, name or key */
    PUBLICATION_DELETE,  /* uses only `topics`, which are selectors */
    /* These two use one topic, `data`, `subject` and `durable`. No rate limit applies to upkeep. */
    PUBLICATION_DURABLE_WRITE,
    PUBLICATION_DURABLE_UPKEEP,
};

/* Set, in the master only, on the publications of a relayed body. Except for the one that opens
 * them, their topics must exist and be open, so that a deletion or a finish stops the relay. */
struct relay_place {
    /* The lowest number in the batch that was refused, or UINT64_MAX. Higher numbers are refused
     * too. It must outlive the completion, and is NULL if the publication is not relayed. */
    uint64_t *first_refused;
    uint64_t number;   /* within the batch, from 1; 0 if it does not depend on the others */
    uint64_t timer_ms; /* the finish_after that the relay's touches set; 0 for none */
    bool opens;        /* a touch that creates its topics, even without a timer */
};

struct publication {
    const struct text *topics;
    size_t topic_count;
    enum publication_kind kind;
    struct text data;    /* if absent, there is no event and the topics are only finished */
    struct text event;   /* the event's name; absent for an unnamed event */
    struct text key;     /* the idempotency key; may be absent */
    struct text subject; /* from the publisher's token; may be absent */
    struct text peer;    /* the publisher's address, without a port; absent on a Unix socket */
    bool final;          /* finish the topics after this event */
    bool abandoned;      /* with no data: the reason of the ends is "abandoned" */
    struct text durable; /* an encoded struct durable_request; absent for the other kinds */
    struct relay_place relay;
    struct update_fields update;
    uint64_t finish_after_ms; /* 0 if not given */
    /* These two count only for the topics that this event or touch creates. */
    bool first;      /* the topic starts here, so no earlier loss counts against it */
    uint64_t ttl_ms; /* delete the topic after this long without a write; 0 if not given */
};

/* Checks the topics, the name, the key and the data. Fails with bad_request or too_large.
 * An update may have SELECTORS_MAX topics, whatever `max_topics` is. */
bool publication_check(const struct publication *publication, size_t max_topics,
                       size_t max_data_bytes, struct error *error);

/* The same checks, for only an event's name and data. */
bool publication_check_event(struct text name, struct text data, size_t max_data_bytes,
                             struct error *error);

#define PUBLICATION_KEY_SUFFIX_BYTES (1 + DECIMAL_BYTES)

/* Writes KEY:NUMBER, the key of one event of a stream. `out` needs room for the key and
 * PUBLICATION_KEY_SUFFIX_BYTES. */
struct text publication_number_key(struct text key, uint64_t number, char *out);

/* The data is encoded last and without a length, so the caller may append more data afterwards. */
void publication_encode(const struct publication *publication, struct buffer *out);

/* Returns false if the encoding is malformed; use publication_check for the values. The topics are
 * stored in `topics`, and all texts point into `encoded`. */
bool publication_decode(struct text encoded, struct publication *out,
                        struct text topics[SELECTORS_MAX]);
