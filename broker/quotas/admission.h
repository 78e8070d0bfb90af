/* The checks on tenants and subjects that run exactly once for each request, on the node that
 * accepts it. The publish rules, which a cluster may apply more than once, come after them. */
#pragma once

#include "broker/quotas/rate_table.h"
#include "broker/rules/operation.h"
#include "broker/rules/pending_state.h"

#define SCOPED_KEY_PREFIX "tenant:"
#define SCOPED_KEY_HASH_BYTES 16

struct admission {
    const struct pending_state *topics;
    struct rate_table tenants, subjects;
    char scoped_key[sizeof SCOPED_KEY_PREFIX - 1 + 2 * (size_t)SCOPED_KEY_HASH_BYTES];
};

/* Borrows `topics`. */
void admission_init(struct admission *admission, const struct pending_state *topics);
/* Also takes a struct that is all zeros. */
void admission_free(struct admission *admission);

/* Refuses an operation that spans tenants or exceeds a rate, and otherwise counts it. `subject` is
 * absent without a token. Sets the operation's tenant, and replaces its idempotency key by one that
 * no other tenant can use, which is valid until the next call. */
bool admission_check(struct admission *admission, const struct config *config, struct text subject,
                     struct operation *operation, struct error *error);
/* The part of admission_check that sets the tenant and replaces the key. It counts nothing. */
bool admission_assign_tenant(struct admission *admission, const struct config *config,
                             struct operation *operation, struct error *error);
