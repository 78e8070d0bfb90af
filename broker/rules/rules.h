/* The publish rules. They decide which records an operation becomes, or why it is refused: they
 * know about idempotency keys, finished topics, timers, deletions, the budgets of kept events, and
 * durable streams.
 *
 * The rules do no I/O. A sequencer calls them and stores the records:
 * broker/publish/local_sequencer.c on a single node, and broker/cluster/redis_sequencer.c in a
 * cluster. */
#pragma once

#include "broker/rules/new_record.h"
#include "broker/rules/operation.h"
#include "broker/rules/pending_state.h"

/* What the rules need from a sequencer. Only `append` is required. */
struct sequencer {
    struct pending_state *state;
    void *context;

    /* Stores a record, and sets its position. */
    void (*append)(void *context, struct new_record *new);

    /* Called for each topic and key that a decision depends on. The sequencer may correct a value
     * that does not come from a pending change. Both return 0 or an errno value, which is ENODATA
     * if the log lacks records of a durable stream. */
    int (*read_topic)(void *context, struct text topic, bool is_pending, struct topic_state *state);
    int (*read_key)(void *context, struct text key, bool is_pending,
                    struct idempotency_match *match);
    /* Called after `append` for each topic of an event, an end or a touch, with its new state. */
    void (*wrote_topic)(void *context, const struct record *record, struct text topic,
                        const struct topic_state *state);
};

struct decision {
    /* The record that the answer depends on, or 0. The answer must wait until it is committed, and
     * on success carries its id. */
    uint64_t position;
    /* If that record is an end that existed before, this is its topic. Otherwise it is absent. */
    struct text finished_topic;
    bool lacks_room;      /* it is refused because of a budget */
    bool is_over_quota;   /* that budget is its tenant's */
    struct error refusal; /* its code is ERROR_NONE on success */
};

/* Applies one operation. If it is refused, nothing has been appended. */
void rules_apply(const struct sequencer *sequencer, const struct operation *operation,
                 uint64_t now_us, struct decision *out);
/* Call this once a decision is final. It reports a refusal for a tenant's quota, for a full
 * class, or for durable_streams.max_bytes. */
void rules_report(const struct operation *operation, const struct decision *decision);
