/* Puts a revocation into force on this node: adds it to the table, saves it in the state file, and
 * then passes it on so that the subject's streams are closed. */
#pragma once

#include "broker/cluster/close_request.h"
#include "broker/publish/tables.h"

struct revoker {
    struct publish_tables *tables;
    struct close_handler close_streams;
    size_t pending_saves;
};

/* The completion is passed on to `close_streams`. It fails instead if the table is full, or if the
 * revocation cannot be saved; in the second case the revocation still takes effect. A revocation
 * that is already known is ignored if there is no completion. */
void revoke_apply(struct revoker *revoker, const struct revocation *revocation,
                  struct completion completion);
