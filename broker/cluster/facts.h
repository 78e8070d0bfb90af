/* The values that Redis reported when a transaction's guards failed. The node decides again with
 * these in place of its guesses. The size of a transaction bounds the table. */
#pragma once

#include "base/util/hash_table.h"
#include "broker/cluster/transaction.h"

/* A zeroed struct with a random `hash_key` is empty. */
struct facts {
    struct hash_key hash_key;
    struct hash_table table;
    struct buffer scratch;
};

/* Adds the `values` of a conflict. A fact that memory cannot hold is dropped, which only costs
 * another conflict. */
void facts_learn(struct facts *facts, const redisReply *values);
void facts_clear(struct facts *facts);

/* The cell's value, which is empty if it does not exist, and absent if Redis has not reported it.
 */
struct text facts_find(struct facts *facts, const struct key_names *keys, struct cell cell);
