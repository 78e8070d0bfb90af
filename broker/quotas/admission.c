/* Finds an operation's tenant, applies the publish rates, and separates idempotency keys. */
#include "broker/quotas/admission.h"

#include "base/model/quota.h"
#include "base/model/tenant.h"
#include "base/util/clock.h"

#include <inttypes.h>
#include <openssl/sha.h>

void admission_init(struct admission *admission, const struct pending_state *topics)
{
    admission->topics = topics;
    rate_table_init(&admission->tenants);
    rate_table_init(&admission->subjects);
}

void admission_free(struct admission *admission)
{
    rate_table_free(&admission->tenants);
    rate_table_free(&admission->subjects);
}

static bool find_tenant(struct text prefix, struct operation *operation, struct error *error)
{
    operation->tenant = tenant_of_first(prefix, operation->topics);
    for (struct text rest = operation->topics, topic; text_split(&rest, '\n', &topic);) {
        struct text tenant = tenant_of(prefix, topic);
        if (tenant.bytes && !text_equals(tenant, operation->tenant))
            return error_set(error, ERROR_BAD_REQUEST,
                             "topic: these topics belong to different tenants; send one request "
                             "for each tenant");
    }
    return true;
}

/* The new key is an ordinary one, so the index, Redis and release 1's nodes need not know about
 * tenants. It is stored and compared between nodes, so its definition must not change. A key of no
 * tenant stays as it is, unless it could be mistaken for a tenant's. */
static bool scope_key(struct admission *admission, struct operation *operation, struct error *error)
{
    if (!operation->key.bytes ||
        (!operation->tenant.bytes && !text_starts_with(operation->key, TEXT(SCOPED_KEY_PREFIX))))
        return true;
    char input[TOPIC_MAX_BYTES + 1 + PUBLICATION_NAME_MAX_BYTES];
    size_t length = text_copy(input, operation->tenant).length;
    input[length++] = '/';
    length += text_copy(input + length, operation->key).length;
    unsigned char hash[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)input, length, hash))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");

    char *digit = admission->scoped_key;
    digit += text_copy(digit, TEXT(SCOPED_KEY_PREFIX)).length;
    for (size_t i = 0; i < SCOPED_KEY_HASH_BYTES; i++) {
        *digit++ = hex_digit(hash[i] >> 4);
        *digit++ = hex_digit(hash[i]);
    }
    operation->key = (struct text){admission->scoped_key, sizeof admission->scoped_key};
    return true;
}

/* Such a request is how a publisher that is refused ends its stream and frees its timer. It adds at
 * most one record for each topic, and creating the topic was counted. */
static bool finishes_known_topics(const struct admission *admission,
                                  const struct operation *operation)
{
    if (operation->kind != OPERATION_FINISH)
        return false;
    for (struct text rest = operation->topics, topic; text_split(&rest, '\n', &topic);) {
        struct topic_state state;
        bool is_pending;
        if (pending_state_topic(admission->topics, topic, &state, &is_pending) || !state.exists)
            return false;
    }
    return true;
}

struct rate_limit {
    enum quota quota;
    struct rate_table *table;
    struct text name;
    uint64_t per_second; /* 0 if the limit does not apply */
    uint64_t hash;
};

/* A request that one limit refuses is not counted against the other. */
static bool check_rates(struct admission *admission, const struct config *config,
                        struct text subject, const struct operation *operation, struct error *error)
{
    struct text tenant = operation->tenant;
    struct rate_limit limits[] = {
        {QUOTA_SUBJECT_RATE, &admission->subjects, subject,
         .per_second = subject.length > 0 ? config->limits.publish_rate_per_subject : 0},
        {QUOTA_PUBLISH_RATE, &admission->tenants, tenant,
         .per_second = tenant.bytes ? config->tenants.publish_rate : 0},
    };
    if ((limits[0].per_second == 0 && limits[1].per_second == 0) ||
        finishes_known_topics(admission, operation))
        return true;
    uint64_t now_us = clock_monotonic_us();
    for (struct rate_limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        if (limit->per_second == 0)
            continue;
        limit->hash = hash_text(&admission->topics->hash_key, limit->name);
        if (rate_table_allows(limit->table, limit->hash, limit->per_second, now_us))
            continue;
        quota_report(limit->quota, limit->name);
        return error_set(error, ERROR_RATE_LIMITED,
                         "more than the %" PRIu64 " publishes a second of %s; slow down",
                         limit->per_second, quota_key(limit->quota));
    }
    for (struct rate_limit *limit = limits; limit < limits + COUNT_OF(limits); limit++)
        if (limit->per_second > 0 &&
            !rate_table_charge(limit->table, limit->hash, limit->per_second, now_us))
            return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    return true;
}

bool admission_assign_tenant(struct admission *admission, const struct config *config,
                             struct operation *operation, struct error *error)
{
    return !config->tenants.topics || (find_tenant(config->tenants.prefix, operation, error) &&
                                       scope_key(admission, operation, error));
}

bool admission_check(struct admission *admission, const struct config *config, struct text subject,
                     struct operation *operation, struct error *error)
{
    /* A deletion is how a tenant makes room, so no limit may stand in its way. */
    if (operation->kind == OPERATION_DELETE || operation->is_upkeep)
        return true;
    return admission_assign_tenant(admission, config, operation, error) &&
           check_rates(admission, config, subject, operation, error);
}
