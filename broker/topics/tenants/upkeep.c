/* The tenants' background work, in slices. Neither kind reads the log.
 *
 * - When tenants.topics changes, a new generation of accounts is counted from the topics' rows.
 * - At a start, and when max_bytes changes, a review reads the accounts. It fills the ranking, and
 *   evicts what exceeds a budget. */
#include "broker/topics/table_internal.h"

#include "base/util/clock.h"

#define KEYS_PER_SLICE 256
#define WORK_PER_SLICE 1024
#define OVER_BUDGET_MAX_BYTES (64u << 10)
/* A tenant that the ranking left out can become the largest when the others shrink. */
#define PARTIAL_REVIEW_MS 60000

/* A class's `keep` is included, because sweeps pass over kept entries for good. */
static uint64_t hash_config(const struct config *config)
{
    if (!config->tenants.topics)
        return 0;
    struct hash_key key = {0};
    for (size_t i = 0; i < config->history.class_count; i++) {
        const struct config_class *class = &config->history.classes[i];
        if (class->keep != KEEP_RECENT)
            key.words[0] += hash_text(&(struct hash_key){{class->keep}}, class->topics.items[0]);
    }
    return hash_text(&key, config->tenants.prefix) | 1;
}

void tenants_free(struct tenants *tenants)
{
    ranking_clear(&tenants->ranking);
    buffer_free(&tenants->last_counted);
    buffer_free(&tenants->last_reviewed);
    buffer_free(&tenants->over_budget);
}

void tenants_configure(struct topic_table *table, bool is_index_empty)
{
    struct tenants *tenants = &table->tenants;
    struct tenant_totals *totals = &table->totals.tenants;
    uint64_t hash = hash_config(table->config);
    bool was_cut_short = table->state == TABLE_RECOVERING && !totals->is_counted;
    if (is_index_empty || was_cut_short || hash != totals->config_hash) {
        *totals = (struct tenant_totals){totals->generation + 1, hash, is_index_empty || !hash};
        tenants_free(tenants);
        /* In an empty index, every account is ranked as it is made. */
        *tenants = (struct tenants){.is_ranked = is_index_empty};
    }
    if (tenants->ranking.bytes == 0)
        tenants->ranking.hash_key = index_writer_shared(table->writer)->hash_key;
    if (!tenants->is_ranked || tenants->max_bytes != table->config->tenants.max_bytes)
        tenants->needs_review = true;
    tenants->max_bytes = table->config->tenants.max_bytes;
}

void tenants_defer(struct topic_table *table, struct text tenant)
{
    struct buffer *queue = &table->tenants.over_budget;
    char *end =
        queue->length < OVER_BUDGET_MAX_BYTES ? buffer_reserve(queue, tenant.length + 1) : NULL;
    if (end) {
        end[text_copy(end, tenant).length] = '\n';
        queue->length += tenant.length + 1;
    } else {
        queue->failed = false;
        table->tenants.needs_review = true;
    }
    table_wake(table);
}

static void count_some(struct topic_table *table)
{
    struct buffer *last = &table->tenants.last_counted;
    struct buffer batch = {0};
    bool is_last;
    if (table_scan(table, TEXT(""), last, KEYS_PER_SLICE, &batch, &is_last)) {
        for (struct binary_reader items = {.rest = buffer_text(&batch)}; items.rest.length > 0;) {
            struct topic topic = {.key.text = binary_get_text(&items)};
            struct text value = binary_get_text(&items);
            last->length = text_copy(last->bytes, topic.key.text).length;
            if (value.length > 0 && topic_row_decode(value, &topic.row))
                tenants_count_change(table, &topic);
        }
        table->totals.tenants.is_counted = is_last;
        table->is_point_wanted |= is_last;
        table_make_room(table);
    }
    buffer_free(&batch);
}

/* Returns false if the tenant must be visited again. */
static bool review_tenant(struct topic_table *table, struct text tenant, size_t *budget)
{
    struct account account;
    if (!account_load(table, tenant, &account))
        return false;
    account_rank(table, &account, account.lists);
    return tenant_apply_max_bytes(table, tenant, budget);
}

static void review_some(struct topic_table *table, size_t *budget)
{
    struct tenants *tenants = &table->tenants;
    struct key_bytes bytes;
    struct text prefix = account_key_prefix(table, &bytes);
    struct buffer batch = {0};
    bool is_last;
    bool goes_on =
        table_scan(table, prefix, &tenants->last_reviewed, KEYS_PER_SLICE, &batch, &is_last);
    for (struct binary_reader items = {.rest = buffer_text(&batch)};
         goes_on && items.rest.length > 0;) {
        struct text key = binary_get_text(&items);
        goes_on = binary_get_text(&items).length == 0 ||
                  review_tenant(table, text_skip(key, prefix.length), budget);
        if (goes_on)
            tenants->last_reviewed.length = text_copy(tenants->last_reviewed.bytes, key).length;
    }
    buffer_free(&batch);
    if (goes_on && is_last) {
        buffer_free(&tenants->last_reviewed);
        tenants->is_reviewing = false;
        tenants->is_ranked = true;
        tenants->reviewed_ms = clock_monotonic_ms();
    }
}

static void apply_deferred(struct topic_table *table, size_t *budget)
{
    struct buffer *queue = &table->tenants.over_budget;
    for (; queue->length > 0 && *budget > 0; *budget -= *budget > 0) {
        const char *separator = memrchr(queue->bytes, '\n', queue->length - 1);
        size_t start = separator ? (size_t)(separator + 1 - queue->bytes) : 0;
        struct text tenant = {queue->bytes + start, queue->length - 1 - start};
        if (!tenant_apply_max_bytes(table, tenant, budget))
            return;
        queue->length = start;
    }
}

bool tenants_work(struct topic_table *table)
{
    struct tenants *tenants = &table->tenants;
    if (!table->totals.tenants.is_counted) {
        count_some(table);
        return true;
    }
    size_t budget = WORK_PER_SLICE;
    apply_deferred(table, &budget);
    if (tenants->ranking.is_partial &&
        clock_monotonic_ms() - tenants->reviewed_ms >= PARTIAL_REVIEW_MS)
        tenants->needs_review = true;
    if (tenants->needs_review && !tenants->is_reviewing) {
        tenants->needs_review = tenants->ranking.is_partial = false;
        tenants->is_reviewing = true;
    }
    if (tenants->is_reviewing && table_is_working(table))
        review_some(table, &budget);
    table->unsaved_work += (WORK_PER_SLICE - budget) / 4;
    table_make_room(table);
    return tenants->is_reviewing || tenants->needs_review || tenants->over_budget.length > 0;
}
