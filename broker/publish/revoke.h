/* Puts a revocation into force on this node: adds it to the table, passes it on to the workers, and
 * saves it in the state file. The workers are told at once. Only the reply waits for the disk. */
#pragma once

#include "broker/cluster/close_request.h"
#include "broker/publish/tables.h"

/* Set the first two fields, and zero the rest. */
struct revoker {
    struct publish_tables *tables;
    struct close_handler close_streams;

    /* One save runs at a time, and covers every revocation that was added before it began. */
    bool is_saving;
    bool needs_save;
    struct pending_reply *saving, *unsaved; /* the replies that wait for this save and the next */
};

/* Makes the revocation for a `revoke` command that is given now. It borrows the subject. Returns
 * false, and fails the completion, if no more subjects can be revoked. */
bool revoke_prepare(const struct revoker *revoker, struct text subject, uint64_t for_ms,
                    struct revocation *out, struct completion completion);

/* The completion gets the outcome of `close_streams`, once the revocation is saved too. It fails if
 * the table has no room, or if the revocation cannot be saved; in the second case the revocation is
 * still in force. A revocation that is already known is ignored if there is no completion. */
void revoke_apply(struct revoker *revoker, const struct revocation *revocation,
                  struct completion completion);
