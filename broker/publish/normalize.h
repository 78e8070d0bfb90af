/* Turns a checked publication into the fields of its log record. A single node and a cluster both
 * start from this record. */
#pragma once

#include "base/model/publication.h"
#include "base/util/hash_table.h"
#include "shm/log/record.h"

/* Joins the topics with LF, dropping duplicates, and computes the digest if there is an idempotency
 * key. The time, position and id are left for the sequencer. If the publication only finishes
 * topics, only out->topics is meaningful.
 *
 * The record borrows from the publication and from `scratch`. `key` is any random hash key. Returns
 * false if out of memory. */
bool normalize_publication(const struct publication *publication, const struct hash_key *key,
                           struct buffer *scratch, struct record *out);
