/* Runs the publish rules for a cluster, and turns their decisions into a transaction.
 *
 * Redis holds a copy of the state that nodes could race on, in the keys that release 1 uses: which
 * topics are finished, the idempotency keys, and the timers. The node guesses those values from its
 * own log. Each value that the rules read becomes a guard, and each that they change becomes a
 * write. If a guard fails, the node learns the true values, catches up, and decides again.
 *
 * For example, a plain publish on a topic T becomes: "if STREAM:end:T does not exist and T has no
 * timer, append this event". */
#pragma once

#include "broker/cluster/facts.h"
#include "broker/rules/rules.h"

#define TOPIC_BUCKETS 1024

struct redis_sequencer {
    /* The owner sets these three, and transaction.keys and facts.hash_key. */
    struct pending_state *state;
    struct transaction transaction;
    uint64_t key_lifetime_ms; /* the longest that Redis remembers an idempotency key */
    struct facts facts;

    /* Records get provisional positions, above any in the log, until they are read back. */
    uint64_t first_position, next_position;
    struct attempt {
        bool is_retry;     /* the operations have been through a conflict */
        bool is_caught_up; /* and the log has everything that Redis had then */
        uint64_t epoch;    /* Redis's present one */
    } attempt;
    struct buffer topics; /* struct guarded_topic, for the transaction */
    uint32_t buckets[TOPIC_BUCKETS];
    struct buffer scratch;

    /* The operation that is being decided. */
    const struct operation *operation;
    uint64_t now_us;
    size_t key_value; /* one more than the index of its key's guard, or 0 */
};

/* Where an operation's id will come from. An index is stored plus one, so 0 means none. */
struct planned_id {
    size_t entry;       /* an entry of the transaction */
    size_t value;       /* or the value of a guard */
    struct event_id id; /* or this, whose epoch is 0 if the operation has no id */
};

void redis_sequencer_free(struct redis_sequencer *sequencer);

/* Starts an empty transaction. */
void redis_sequencer_begin(struct redis_sequencer *sequencer, struct attempt attempt);
/* Adds an operation, which must last until the transaction is sent. If it is refused, the refusal
 * counts only once the transaction has run. */
struct planned_id redis_sequencer_add(struct redis_sequencer *sequencer,
                                      const struct operation *operation, uint64_t now_us,
                                      struct decision *decision);
/* Adds an entry that the rules do not know about. */
struct planned_id redis_sequencer_add_entry(struct redis_sequencer *sequencer, struct text kind,
                                            struct text body);

struct event_id planned_id_resolve(struct planned_id planned,
                                   const struct transaction_result *result);
