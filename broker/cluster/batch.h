/* A batch is the requests of one transaction. batch_sender.c sends it and finally answers its
 * requests. In between, batch_replies.c records what Redis replied. */
#pragma once

#include "broker/cluster/node_internal.h"

#define DUE_TIMERS_PER_POLL 256

struct redis_batch {
    struct list link;
    struct list requests;
    bool has_requests; /* it was sent with some */
    int replies_due;
    enum {
        BATCH_SENT,
        BATCH_DONE,
        BATCH_CONFLICT,
        BATCH_NOT_RUN
    } state;
    struct event_id through; /* the last id in Redis after this batch; epoch 0 if unknown */
    uint64_t last_position;  /* provisional */
    uint64_t sent_ms, replied_ms;
    /* Only a batch with many entries keeps them, for own_entries.c. The id and the time are
     * set once it is done. */
    struct buffer entries;
    size_t entry_count;
    struct event_id first_entry;
    uint64_t time_us;
    struct buffer due;    /* for each timer that is due: its kind as one byte, its topic, and LF */
    struct error failure; /* applies to all its requests; or ERROR_NONE */
};

static inline struct cluster_request *request_at(const struct list *link)
{
    return container_of(link, struct cluster_request, link);
}

static inline struct redis_batch *batch_at(const struct list *link)
{
    return container_of(link, struct redis_batch, link);
}

/* own_entries.c: call this once the batch's transaction has been sent. */
void own_entries_keep(struct redis_batch *batch, struct transaction *transaction);

static inline const struct error *failure_of(const struct redis_batch *batch)
{
    return batch->failure.code == ERROR_NONE ? NULL : &batch->failure;
}

/* The reply callbacks for the transaction and for the WAIT behind it. The context is the cluster.
 */
redis_replied batch_on_script_reply, batch_on_wait_reply;
