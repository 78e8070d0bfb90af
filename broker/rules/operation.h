/* An operation is the input of the publish rules: a checked publication in normal form, or a timer
 * that has run out. It does not own its texts. */
#pragma once

#include "base/model/durable/request.h"
#include "base/model/publication.h"
#include "base/util/hash_table.h"
#include "broker/topics/topic_table.h"

enum operation_kind {
    OPERATION_PUBLISH,
    OPERATION_FINISH,
    OPERATION_TOUCH,
    OPERATION_DELETE,
    OPERATION_DURABLE, /* a request of the Durable Streams protocol, on a single topic */
    OPERATION_EXPIRE,  /* one of a single topic's timers seems to have run out */
};

struct operation {
    enum operation_kind kind;
    struct text topics; /* joined by LF, without duplicates; selectors for a delete */
    size_t topic_count;
    struct text name, data, key;
    struct text subject, peer; /* of an event's publisher; either may be absent */
    struct text tenant;        /* absent if the topics have none; see broker/quotas/admission.h */
    uint64_t digest;           /* of the publication's content; set if there is a key */
    bool final, first, abandoned;
    struct relay_place relay;
    struct update_fields update;
    /* For a relay in a cluster of format 1, which cannot store a touch. Its touches only make their
     * checks, and its first event creates the topics. */
    bool omits_touches;
    uint64_t finish_after_ms, ttl_ms;
    enum topic_timer timer; /* for OPERATION_EXPIRE */

    /* For OPERATION_DURABLE. */
    struct text durable;           /* an encoded struct durable_request */
    bool is_upkeep;                /* it adds no data, so no rate limit applies */
    struct durable_answer *answer; /* the rules fill it in; it must outlive the completion */
};

/* The operation borrows from the publication and from `scratch`. `key` is any random hash key.
 * Returns false if out of memory. */
bool operation_from_publication(const struct publication *publication, const struct hash_key *key,
                                struct buffer *scratch, struct operation *out);

static inline struct operation operation_from_timer(struct text topic, enum topic_timer timer)
{
    return (struct operation){
        .kind = OPERATION_EXPIRE, .topics = topic, .topic_count = 1, .timer = timer};
}

/* The number of bytes in the operation's texts. */
size_t operation_bytes(const struct operation *operation);
/* Makes a copy whose texts are in `storage`, which must hold operation_bytes. */
void operation_copy(const struct operation *operation, char *storage, struct operation *out);
