/* A topic, a wildcard or a key has at most one change, which holds its newest value. */
#include "broker/rules/pending_state.h"

#include "base/model/topic.h"

#include <errno.h>
#include <stdlib.h>

struct change {
    struct hash_node node;
    struct list link;
    uint64_t position;
    enum change_kind {
        CHANGE_TOPIC,
        CHANGE_WILDCARD,
        CHANGE_KEY,
        CHANGE_VALUE,
        CHANGE_TENANT, /* the sums of the usage changes for one tenant; it follows them all */
        CHANGE_USAGE
    } kind;
    union {
        struct {
            struct topic_state topic;
            uint64_t deleted; /* the position of the selector's pending deletion, or 0 */
        };
        uint64_t digest;
        struct buffer value;
        struct tenant_usage tenant;
        struct {
            uint64_t *sum; /* the number that `amount` has been added to */
            uint64_t amount;
        };
    };
    size_t name_length;
    char name[];
};

void pending_state_init(struct pending_state *state, struct committed_state committed,
                        const struct hash_key *hash_key)
{
    *state = (struct pending_state){.committed = committed, .hash_key = *hash_key};
    list_init(&state->changes);
}

void pending_state_settle(struct pending_state *state, uint64_t position)
{
    list_for_each (link, &state->changes) {
        struct change *change = container_of(link, struct change, link);
        if (change->position > position)
            break;
        if (change->kind == CHANGE_USAGE)
            *change->sum -= change->amount;
        else if (change->kind == CHANGE_TENANT)
            hash_table_remove(&state->tenants, &change->node);
        else if (change->kind == CHANGE_VALUE)
            hash_table_remove(&state->values, &change->node);
        else
            hash_table_remove(change->kind == CHANGE_KEY ? &state->keys : &state->topics,
                              &change->node);
        if (change->kind == CHANGE_VALUE)
            buffer_free(&change->value);
        state->wildcard_deletions -= change->kind == CHANGE_WILDCARD;
        list_remove(link);
        free(change);
    }
    if (state->unstored <= position)
        state->unstored = 0;
}

void pending_state_free(struct pending_state *state)
{
    if (state->changes.next)
        pending_state_settle(state, UINT64_MAX);
    hash_table_free(&state->topics, NULL);
    hash_table_free(&state->keys, NULL);
    hash_table_free(&state->tenants, NULL);
    hash_table_free(&state->values, NULL);
}

static struct text name_of(const struct hash_node *node)
{
    const struct change *change = container_of(node, struct change, node);
    return (struct text){change->name, change->name_length};
}

static struct change *find(const struct pending_state *state, const struct hash_table *table,
                           struct text name)
{
    if (table->count == 0)
        return NULL;
    struct hash_node *node =
        hash_table_find(table, hash_text(&state->hash_key, name), name, name_of);
    return node ? container_of(node, struct change, node) : NULL;
}

/* The position of the last pending deletion of a wildcard that covers the topic, or 0. */
static uint64_t last_wildcard_deletion(const struct pending_state *state, struct text topic)
{
    uint64_t last = 0;
    for (size_t length = 0; state->wildcard_deletions > 0 && length <= topic.length; length++) {
        if (length > 0 && topic.bytes[length - 1] != '/')
            continue;
        char wildcard[SELECTOR_MAX_BYTES];
        memcpy(wildcard, topic.bytes, length);
        wildcard[length] = '*';
        const struct change *change =
            find(state, &state->topics, (struct text){wildcard, length + 1});
        if (change)
            last = max_u64(last, change->deleted);
    }
    return last;
}

int pending_state_topic(const struct pending_state *state, struct text topic,
                        struct topic_state *out, bool *is_pending)
{
    if (state->unstored)
        return ENOMEM;
    const struct change *change = find(state, &state->topics, topic);
    bool is_deleted = last_wildcard_deletion(state, topic) > (change ? change->position : 0);
    *is_pending = change || is_deleted;
    if (!*is_pending)
        return committed_state_topic(&state->committed, topic, out);
    *out = is_deleted ? (struct topic_state){0} : change->topic;
    return 0;
}

int pending_state_key(const struct pending_state *state, struct text key, uint64_t now_us,
                      struct idempotency_match *out, bool *is_pending)
{
    if (state->unstored)
        return ENOMEM;
    const struct change *change = find(state, &state->keys, key);
    *is_pending = change != NULL;
    if (!change)
        return committed_state_key(&state->committed, key, now_us, out);
    *out = (struct idempotency_match){change->position, change->digest};
    return 0;
}

int pending_state_last_deletion(const struct pending_state *state, struct text topic,
                                uint64_t *position)
{
    const struct change *change = find(state, &state->topics, topic);
    *position = max_u64(change ? change->deleted : 0, last_wildcard_deletion(state, topic));
    return *position > 0 ? 0 : committed_state_last_deletion(&state->committed, topic, position);
}

int pending_state_tenant(const struct pending_state *state, struct text tenant,
                         struct tenant_usage *out)
{
    int errnum = state->unstored ? ENOMEM : topic_table_tenant(state->committed.table, tenant, out);
    const struct change *change = errnum ? NULL : find(state, &state->tenants, tenant);
    if (change) {
        out->finish_timers += change->tenant.finish_timers;
        out->kept_bytes += change->tenant.kept_bytes;
    }
    return errnum;
}

int pending_state_durable(const struct pending_state *state, struct text name,
                          struct durable_view *out)
{
    if (state->unstored)
        return ENOMEM;
    const struct change *change = find(state, &state->values, name);
    if (!change)
        return topic_table_durable(state->committed.table, name, out);
    struct text copy = text_copy(out->storage.bytes, buffer_text(&change->value));
    return durable_state_decode(copy, &out->state) ? 0 : EINVAL;
}

int pending_state_producer(const struct pending_state *state, struct text key,
                           struct durable_producer *out, bool *is_known)
{
    if (state->unstored)
        return ENOMEM;
    const struct change *change = find(state, &state->values, key);
    if (!change)
        return topic_table_producer(state->committed.table, key, out, is_known);
    *is_known = durable_producer_decode(buffer_text(&change->value), out);
    return 0;
}

uint64_t pending_state_usage(const struct pending_state *state, unsigned usage)
{
    return committed_state_usage(&state->committed, usage) + state->usage[usage];
}

bool pending_state_has_usage(const struct pending_state *state)
{
    for (size_t i = 0; i < USAGE_COUNT; i++)
        if (state->usage[i] > 0)
            return true;
    return state->tenants.count > 0;
}

/* Finds or adds the change for `name`, and makes it the newest. A usage has no table, and is always
 * added. Returns NULL if out of memory. */
static struct change *store(struct pending_state *state, struct hash_table *table,
                            enum change_kind kind, struct text name, uint64_t position)
{
    bool is_named = kind != CHANGE_USAGE;
    struct change *change = is_named ? find(state, table, name) : NULL;
    if (change) {
        list_remove(&change->link);
    } else {
        change = malloc(sizeof *change + name.length);
        if (change) {
            *change = (struct change){.kind = kind, .name_length = name.length};
            text_copy(change->name, name);
        }
        if (!change || (is_named && !hash_table_insert(table, &change->node,
                                                       hash_text(&state->hash_key, name)))) {
            free(change);
            state->unstored = position;
            return NULL;
        }
        state->wildcard_deletions += kind == CHANGE_WILDCARD;
    }
    change->position = position;
    list_append(&state->changes, &change->link);
    return change;
}

void pending_state_set_topic(struct pending_state *state, uint64_t position, struct text topic,
                             const struct topic_state *value)
{
    struct change *change = store(state, &state->topics, CHANGE_TOPIC, topic, position);
    if (change)
        change->topic = *value;
}

void pending_state_delete(struct pending_state *state, uint64_t position, struct text selector)
{
    enum change_kind kind = selector_is_wildcard(selector) ? CHANGE_WILDCARD : CHANGE_TOPIC;
    struct change *change = store(state, &state->topics, kind, selector, position);
    if (change) {
        change->topic = (struct topic_state){0};
        change->deleted = position;
    }
}

void pending_state_set_key(struct pending_state *state, struct text key,
                           struct idempotency_match match)
{
    struct change *change = store(state, &state->keys, CHANGE_KEY, key, match.position);
    if (change)
        change->digest = match.digest;
}

void pending_state_set_value(struct pending_state *state, uint64_t position, struct text name,
                             struct text value)
{
    struct change *change = store(state, &state->values, CHANGE_VALUE, name, position);
    if (!change)
        return;
    buffer_clear(&change->value);
    buffer_append_text(&change->value, value);
    if (change->value.failed)
        state->unstored = position;
}

static void add_to_sum(struct pending_state *state, uint64_t position, uint64_t *sum,
                       uint64_t amount)
{
    struct change *change = amount ? store(state, NULL, CHANGE_USAGE, TEXT_ABSENT, position) : NULL;
    if (change) {
        change->sum = sum;
        change->amount = amount;
        *sum += amount;
    }
}

void pending_state_add_usage(struct pending_state *state, uint64_t position, unsigned usage,
                             uint64_t amount)
{
    add_to_sum(state, position, &state->usage[usage], amount);
}

void pending_state_add_to_tenant(struct pending_state *state, uint64_t position, struct text tenant,
                                 struct tenant_usage amount)
{
    struct change *sums = store(state, &state->tenants, CHANGE_TENANT, tenant, position);
    if (!sums)
        return;
    add_to_sum(state, position, &sums->tenant.finish_timers, amount.finish_timers);
    add_to_sum(state, position, &sums->tenant.kept_bytes, amount.kept_bytes);
    list_remove(&sums->link);
    list_append(&state->changes, &sums->link);
}
