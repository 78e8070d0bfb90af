/* Each tenant's account is one value in the topic index, so it is saved with the rows that it sums
 * up, takes no private memory, and needs no counting at a start.
 *
 * The key is KEYS_TENANT, the generation as a big-endian u64, and the tenant's name. The value is
 * the fields of struct account from `finish_timers` on, as varints, without the unused parts. */
#include "broker/topics/table_internal.h"

#include "base/model/tenant.h"
#include "base/util/varint.h"

#include <endian.h>

#define KEY_HEAD_BYTES (1 + sizeof(uint64_t))
#define ACCOUNT_MAX_BYTES ((4 + 3 * LOG_SEGMENT_LISTS) * VARINT_MAX_BYTES)

_Static_assert(ACCOUNT_MAX_BYTES <= INDEX_VALUE_MAX_BYTES, "any account can be stored");

struct text topic_table_tenant_of(const struct topic_table *table, struct text topic)
{
    return tenants_are_on(table) ? tenant_of(table->config->tenants.prefix, topic) : TEXT_ABSENT;
}

struct text account_name(const struct topic_table *table, struct text topic)
{
    struct text tenant = topic_table_tenant_of(table, topic);
    return tenant.bytes ? tenant : TEXT("");
}

struct text account_key_prefix(const struct topic_table *table, struct key_bytes *out)
{
    uint64_t generation = htobe64(table->totals.tenants.generation);
    out->bytes[0] = KEYS_TENANT;
    memcpy(out->bytes + 1, &generation, sizeof generation);
    return (struct text){out->bytes, KEY_HEAD_BYTES};
}

bool account_key_is_void(struct text key, uint64_t generation)
{
    uint64_t stored = 0;
    if (key.length >= KEY_HEAD_BYTES)
        memcpy(&stored, key.bytes + 1, sizeof stored);
    return be64toh(stored) < generation;
}

static bool decode(struct text value, struct account *out)
{
    struct binary_reader reader = {.rest = value};
    out->finish_timers = varint_read(&reader);
    out->newest = varint_read(&reader);
    out->swept = varint_read(&reader);
    out->lists = (uint32_t)varint_read(&reader);
    memset(out->parts, 0, sizeof out->parts);
    for (uint32_t lists = out->lists; lists; lists &= lists - 1) {
        struct account_part *part = &out->parts[__builtin_ctz(lists)];
        part->bytes = varint_read(&reader);
        part->latest_bytes = varint_read(&reader);
        part->swept = varint_read(&reader);
    }
    return value.length == 0 || !reader.failed;
}

bool account_load(struct topic_table *table, struct text tenant, struct account *out)
{
    struct text key = account_key_prefix(table, &out->key_bytes);
    out->tenant = text_copy(out->key_bytes.bytes + key.length, tenant);
    key.length += tenant.length;
    out->key = index_reader_key(table->index, key);
    struct index_value value;
    return table_check(table, index_reader_get(table->index, &out->key, &value)) &&
           table_check(table, decode(index_value_text(&value), out) ? INDEX_OK : INDEX_DAMAGED);
}

void account_store(struct topic_table *table, const struct account *account)
{
    char value[ACCOUNT_MAX_BYTES];
    char *end = varint_write(value, account->finish_timers);
    end = varint_write(end, account->newest);
    end = varint_write(end, account->swept);
    end = varint_write(end, account->lists);
    for (uint32_t lists = account->lists; lists; lists &= lists - 1) {
        const struct account_part *part = &account->parts[__builtin_ctz(lists)];
        end = varint_write(end, part->bytes);
        end = varint_write(end, part->latest_bytes);
        end = varint_write(end, part->swept);
    }
    bool is_empty = account->lists == 0 && account->finish_timers == 0;
    table_set(table, &account->key, (struct text){value, is_empty ? 0 : (size_t)(end - value)});
}

uint64_t account_bytes(const struct account *account)
{
    uint64_t bytes = 0;
    for (uint32_t lists = account->lists; lists; lists &= lists - 1)
        bytes += account->parts[__builtin_ctz(lists)].bytes;
    return bytes;
}

uint64_t account_evictable_bytes(const struct topic_table *table, const struct account *account,
                                 unsigned list_index)
{
    const struct account_part *part = &account->parts[list_index];
    enum config_keep keep = log_writer_limits(table->log, list_index).keep;
    if (keep == KEEP_ALL)
        return 0;
    return part->bytes - (keep == KEEP_LATEST ? min_u64(part->latest_bytes, part->bytes) : 0);
}

void account_rank(struct topic_table *table, const struct account *account, uint32_t lists)
{
    for (; lists; lists &= lists - 1) {
        unsigned list_index = (unsigned)__builtin_ctz(lists);
        ranking_set(&table->tenants.ranking, list_index, account->tenant,
                    account_evictable_bytes(table, account, list_index));
    }
}

/* Returns the bits of the lists that it changed. */
static uint32_t add_to_part(struct account *account, uint64_t list_index, uint64_t bytes,
                            uint64_t latest_bytes)
{
    if (bytes == 0 && latest_bytes == 0)
        return 0;
    struct account_part *part = &account->parts[list_index % LOG_SEGMENT_LISTS];
    uint32_t bit = UINT32_C(1) << list_index % LOG_SEGMENT_LISTS;
    part->bytes += bytes;
    part->latest_bytes += latest_bytes;
    account->lists =
        part->bytes || part->latest_bytes ? account->lists | bit : account->lists & ~bit;
    return bit;
}

/* `sign` is 1, or UINT64_MAX to subtract. */
static uint32_t add_row(struct account *account, const struct topic_row *row, uint64_t sign)
{
    account->finish_timers += sign * (row->finish_after_ms > 0);
    uint64_t stream_bytes = row->settings > 0 ? DURABLE_STREAM_COST_BYTES : 0;
    return add_to_part(account, LOG_DURABLE_LIST, sign * stream_bytes, 0) |
           add_to_part(account, row->last_event_list, sign * row->bytes,
                       sign * row->last_event_bytes) |
           add_to_part(account, row->end_list, sign * row->end_bytes, sign * row->end_bytes);
}

/* An account or a part that was empty has no entry before its first, so a sweep need not look at
 * those that it had long ago. */
static void skip_earlier_entries(struct account *account, uint32_t lists_before,
                                 const struct topic *topic)
{
    uint64_t position = max_u64(topic->row.last_event, topic->row.end);
    if (topic->stored.bytes > 0 || topic->stored.end > 0 || position == 0)
        return;
    if (lists_before == 0)
        account->swept = position - 1;
    for (uint32_t added = account->lists & ~lists_before; added; added &= added - 1)
        account->parts[__builtin_ctz(added)].swept = position - 1;
}

void tenants_count_change(struct topic_table *table, const struct topic *topic)
{
    struct account account;
    if ((!table->totals.tenants.is_counted &&
         text_compare(topic->key.text, buffer_text(&table->tenants.last_counted)) > 0) ||
        !account_load(table, account_name(table, topic->key.text), &account))
        return;
    uint32_t lists_before = account.lists;
    uint32_t lists = add_row(&account, &topic->stored, UINT64_MAX);
    lists |= add_row(&account, &topic->row, 1);
    if (table->totals.tenants.is_counted)
        skip_earlier_entries(&account, lists_before, topic);
    account.newest = max_u64(account.newest, max_u64(topic->row.last_event, topic->row.end));
    account_store(table, &account);
    account_rank(table, &account, lists);
}

int topic_table_tenant(struct topic_table *table, struct text tenant, struct tenant_usage *out)
{
    struct account account;
    if (table->state != TABLE_READY || !account_load(table, tenant, &account))
        return EAGAIN;
    *out = (struct tenant_usage){account.finish_timers, account_bytes(&account)};
    for (uint32_t lists = account.lists; lists; lists &= lists - 1)
        out->kept_bytes -= account_evictable_bytes(table, &account, (unsigned)__builtin_ctz(lists));
    return 0;
}

struct tenant_usage topic_table_tenant_limits(const struct topic_table *table)
{
    return (struct tenant_usage){table->config->tenants.timers, table->config->tenants.max_bytes};
}
