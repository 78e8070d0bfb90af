/* The state of topics, idempotency keys and budgets as the publish rules see it: what is committed,
 * plus the effect of the records that the rules have produced and that are not committed yet.
 *
 * Each pending change carries the position of its record. Positions must be set in rising order,
 * and be above every committed position. The sequencer's back-pressure bounds the memory. */
#pragma once

#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "broker/rules/committed_state.h"

struct pending_state {
    struct committed_state committed;
    struct hash_key hash_key;
    struct hash_table topics, keys, tenants, values;
    struct list changes;       /* oldest first */
    size_t wildcard_deletions; /* how many of the changes delete a wildcard */
    uint64_t usage[USAGE_COUNT];
    /* The position of a change that could not be stored for lack of memory, or 0. Reads fail until
     * that position is settled. */
    uint64_t unstored;
    uint64_t last_generation; /* of the last durable stream that the rules have created */
};

void pending_state_init(struct pending_state *state, struct committed_state committed,
                        const struct hash_key *hash_key);
/* Also takes a state that is all zeros. */
void pending_state_free(struct pending_state *state);
/* Forgets the changes up to `position`, because they are committed or have failed. */
void pending_state_settle(struct pending_state *state, uint64_t position);

/* These four return 0 or an errno value. `is_pending` tells whether the result comes from a
 * pending change. */
int pending_state_topic(const struct pending_state *state, struct text topic,
                        struct topic_state *out, bool *is_pending);
int pending_state_key(const struct pending_state *state, struct text key, uint64_t now_us,
                      struct idempotency_match *out, bool *is_pending);
/* The position of the last deletion of the topic or of a wildcard that covers it, or 0. */
int pending_state_last_deletion(const struct pending_state *state, struct text topic,
                                uint64_t *position);
int pending_state_tenant(const struct pending_state *state, struct text tenant,
                         struct tenant_usage *out);
/* These two also return 0 or an errno value. The first is for a topic whose state has `settings`,
 * and sets only out->state. The second takes a key from durable_producer_key. */
int pending_state_durable(const struct pending_state *state, struct text name,
                          struct durable_view *out);
int pending_state_producer(const struct pending_state *state, struct text key,
                           struct durable_producer *out, bool *is_known);
uint64_t pending_state_usage(const struct pending_state *state, unsigned usage);
/* True if a pending change adds to any usage. */
bool pending_state_has_usage(const struct pending_state *state);

void pending_state_set_topic(struct pending_state *state, uint64_t position, struct text topic,
                             const struct topic_state *value);
void pending_state_delete(struct pending_state *state, uint64_t position, struct text selector);
void pending_state_set_key(struct pending_state *state, struct text key,
                           struct idempotency_match match);
/* Sets a durable stream's encoded state under its name, or an encoded producer under its key. */
void pending_state_set_value(struct pending_state *state, uint64_t position, struct text name,
                             struct text value);
void pending_state_add_usage(struct pending_state *state, uint64_t position, unsigned usage,
                             uint64_t amount);
void pending_state_add_to_tenant(struct pending_state *state, uint64_t position, struct text tenant,
                                 struct tenant_usage amount);
