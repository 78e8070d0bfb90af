/* Evicts one tenant's oldest entries, by raising the first readable positions of their topics.
 *
 * The index lists a tenant's entries under its wildcard. A sweep walks that list, and the account
 * remembers how far it got, so an entry is looked at about once. The sweep passes over the entries
 * that their class keeps. Such an entry is evicted at once when a newer event replaces it. */
#include "broker/topics/table_internal.h"

#include "base/model/quota.h"
#include "base/model/tenant.h"

#define ALL_LISTS LOG_SEGMENT_LISTS
#define POSITIONS_PER_STEP 8
/* In units of about one lookup. A commit may evict several times the bytes that it adds. */
#define WORK_PER_ENTRY 32
#define WORK_PER_ROOM 256
#define ADDED_BYTES_PER_WORK 8
#define READ_BYTES_PER_WORK 4096

/* One step of a sweep, which ends when something has been evicted. */
struct sweep {
    struct topic_table *table;
    struct account *account;
    unsigned list_index; /* the only list to evict from, or ALL_LISTS */
    uint64_t through;    /* the last position that may be evicted */
    size_t *budget;
    bool has_evicted;
};

enum sweep_result {
    SWEEP_GOES_ON,
    SWEEP_AT_END,
    SWEEP_MUST_WAIT, /* for more budget, or until the log or the index can be read */
};

static bool is_readable(const struct topic_row *row, const struct log_entry *entry,
                        bool past_eviction)
{
    return row->created > 0 && entry->position >= row->created &&
           topic_row_visibility(row, entry->position, past_eviction) == TOPIC_READABLE;
}

static bool is_kept(const struct topic_table *table, const struct topic_row *row,
                    const struct record *record)
{
    enum config_keep keep = log_writer_limits(table->log, record->list_index).keep;
    return keep == KEEP_ALL || (keep == KEEP_LATEST && (record->position == row->last_event ||
                                                        record->position == row->end));
}

/* Evicts the entry under one of its topics. Returns false if that must wait. */
static bool evict_under(struct sweep *sweep, const struct log_entry *entry, struct text name)
{
    struct topic_table *table = sweep->table;
    struct topic topic;
    if (stored_topic_error(name) || !text_equals(account_name(table, name), sweep->account->tenant))
        return true;
    if (!topic_load(table, name, &topic))
        return false;
    bool is_done = true;
    if (is_readable(&topic.row, entry, entry->past_eviction && !table->is_starting_empty) &&
        !is_kept(table, &topic.row, entry->record)) {
        is_done = hiding_evict_through(table, &topic, entry->position, sweep->budget);
        sweep->has_evicted |= topic.row.first_readable > entry->position;
    }
    topic_store(table, &topic);
    return is_done;
}

/* Returns false if the entry must be tried again. */
static bool sweep_entry(struct sweep *sweep, uint64_t position)
{
    struct log_entry entry;
    enum log_step step = log_writer_read(sweep->table->log, position, &entry);
    size_t work = 1 + (step == LOG_ENTRY ? entry.record->length / READ_BYTES_PER_WORK : 0);
    if (step != LOG_ENTRY || entry.is_deletion ||
        (sweep->list_index != ALL_LISTS && entry.record->list_index != sweep->list_index)) {
        spend(sweep->budget, work);
        return step != LOG_RETRY;
    }

    /* Evicting reads the log again, which overwrites the entry. */
    struct record record = *entry.record;
    entry.record = &record;
    struct buffer topics = {0};
    buffer_append_text(&topics, entry.topics);
    bool is_done = !topics.failed;
    for (struct text rest = buffer_text(&topics), name; is_done && text_split(&rest, '\n', &name);)
        is_done = evict_under(sweep, &entry, name);
    buffer_free(&topics);
    /* The reading is charged last, so that a large entry cannot use up the budget for itself. */
    spend(sweep->budget, work);
    return is_done;
}

/* The key of the wildcard that lists the account's entries. */
static struct index_key wildcard_key(const struct topic_table *table, struct text tenant,
                                     struct key_bytes *out)
{
    struct text key =
        key_of_stem(tenant.length > 0 ? table->config->tenants.prefix : TEXT(""), out);
    if (tenant.length > 0) {
        key.length += text_copy(out->bytes + key.length, tenant).length;
        out->bytes[key.length++] = '/';
    }
    return index_reader_key(table->index, key);
}

/* The position up to which the sweep has nothing left to do. */
static uint64_t swept_through(const struct topic_table *table, const struct account *account,
                              unsigned list_index)
{
    if (list_index == ALL_LISTS)
        return max_u64(account->swept, table->summary->all_gone_through);
    return max_u64(max_u64(account->swept, account->parts[list_index].swept),
                   table->summary->gone_through[list_index]);
}

/* Leaves the account up to date. */
static enum sweep_result sweep_step(struct sweep *sweep)
{
    struct topic_table *table = sweep->table;
    struct account *account = sweep->account;
    uint64_t swept = swept_through(table, account, sweep->list_index);
    if (swept >= sweep->through)
        return SWEEP_AT_END;
    struct key_bytes bytes;
    struct index_key key = wildcard_key(table, account->tenant, &bytes);
    uint64_t positions[POSITIONS_PER_STEP];
    struct position_page page = {.positions = positions, .capacity = COUNT_OF(positions)};
    if (*sweep->budget == 0 || !table_check(table, index_reader_walk(table->index, &key, swept,
                                                                     sweep->through, false, &page)))
        return SWEEP_MUST_WAIT;
    spend(sweep->budget, 1);

    size_t passed = 0;
    sweep->has_evicted = false;
    while (passed < page.count && !sweep->has_evicted && sweep_entry(sweep, positions[passed]))
        passed++;
    if (passed < page.count)
        swept = positions[passed] - 1;
    else
        swept = page.done ? sweep->through : page.resume;

    char name[TOPIC_MAX_BYTES];
    if (!account_load(table, text_copy(name, account->tenant), account))
        return SWEEP_MUST_WAIT;
    *(sweep->list_index == ALL_LISTS ? &account->swept : &account->parts[sweep->list_index].swept) =
        swept;
    account_store(table, account);
    if (sweep->has_evicted && account->tenant.length > 0 && table->state == TABLE_READY)
        quota_report(sweep->list_index == ALL_LISTS ? QUOTA_TENANT_BYTES : QUOTA_CLASS_BYTES,
                     account->tenant);
    return passed < page.count && !sweep->has_evicted ? SWEEP_MUST_WAIT : SWEEP_GOES_ON;
}

static bool is_over_budget(const struct topic_table *table, const struct account *account)
{
    if (account_bytes(account) <= table->config->tenants.max_bytes)
        return false;
    for (uint32_t lists = account->lists; lists; lists &= lists - 1)
        if (account_evictable_bytes(table, account, (unsigned)__builtin_ctz(lists)) > 0)
            return true;
    return false;
}

bool tenant_apply_max_bytes(struct topic_table *table, struct text tenant, size_t *budget)
{
    struct account account;
    if (tenant.length == 0 || table->config->tenants.max_bytes == 0)
        return true;
    if (!account_load(table, tenant, &account))
        return false;
    /* The newest entry stays even if it exceeds the budget, or no subscriber could receive it. */
    struct sweep sweep = {table, &account, ALL_LISTS, account.newest - (account.newest > 0),
                          .budget = budget};
    enum sweep_result result = SWEEP_GOES_ON;
    while (result == SWEEP_GOES_ON && is_over_budget(table, &account))
        result = sweep_step(&sweep);
    return result != SWEEP_MUST_WAIT;
}

void tenants_after_event(struct topic_table *table, struct topic *topic)
{
    const struct topic_row *before = &topic->stored;
    unsigned list_index = before->last_event_list % LOG_SEGMENT_LISTS;
    struct account account;
    if (before->last_event_bytes == 0 || before->last_event < topic->row.first_readable ||
        before->last_event == before->kept_event ||
        log_writer_limits(table->log, list_index).keep != KEEP_LATEST ||
        !account_load(table, account_name(table, topic->key.text), &account))
        return;
    /* If this has to wait, the event stays until its class's own eviction reaches it. */
    if (before->last_event <= max_u64(account.swept, account.parts[list_index].swept))
        (void)hiding_evict_through(table, topic, before->last_event, &(size_t){WORK_PER_ENTRY});
}

void tenants_after_entry(struct topic_table *table, const struct record *record)
{
    struct text tenant = tenant_of_first(table->config->tenants.prefix, record->topics);
    size_t budget = WORK_PER_ENTRY + record->length / ADDED_BYTES_PER_WORK;
    if (table->totals.tenants.is_counted && !tenant_apply_max_bytes(table, tenant, &budget))
        tenants_defer(table, tenant);
}

/* True if passing the record would take it from a topic. */
static bool would_be_lost(struct topic_table *table, const struct record *record)
{
    if (!record_is_event_or_end(record))
        return false;
    const struct log_segment_list *list = &table->log_shared->segments.lists[record->list_index];
    struct log_entry entry = {.position = record->position};
    for (struct text rest = record->topics, name; text_split(&rest, '\n', &name);) {
        struct topic topic;
        if (!stored_topic_error(name) && topic_load_stored(table, name, &topic) &&
            is_readable(&topic.row, &entry, record->position <= list->evicted_through) &&
            !is_kept(table, &topic.row, record))
            return true;
    }
    return false;
}

enum log_room tenants_make_room(struct topic_table *table, const struct record *oldest,
                                size_t *work)
{
    struct ranking *ranking = &table->tenants.ranking;
    /* Evicting a record that nobody can read loses nothing, and frees files without a compaction.
     */
    if (!would_be_lost(table, oldest))
        return LOG_ROOM_EVICT_OLDEST;
    if (!table->tenants.is_ranked || table->state != TABLE_READY)
        return LOG_ROOM_LATER;
    struct text largest = ranking_largest(ranking, oldest->list_index);
    struct account account;
    if (!largest.bytes)
        return LOG_ROOM_EVICT_OLDEST;
    if (!account_load(table, largest, &account))
        return LOG_ROOM_LATER;

    size_t budget = WORK_PER_ROOM;
    uint64_t newest = table->log_shared->committed;
    struct sweep sweep = {table, &account, oldest->list_index, min_u64(account.newest, newest - 1),
                          .budget = &budget};
    enum sweep_result result = sweep_step(&sweep);
    /* The log's unit of work is an evicted record, which takes about this many lookups. */
    *work += (WORK_PER_ROOM - budget) / 4;
    table->unsaved_work++;
    table_make_room(table);
    if (result != SWEEP_AT_END)
        return result == SWEEP_GOES_ON || budget == 0 ? LOG_ROOM_WORKED : LOG_ROOM_LATER;
    /* Only the newest event is left, which subscribers may not have received yet. */
    if (account.newest == newest)
        return LOG_ROOM_EVICT_OLDEST;
    /* Its bytes are not in this list after all, or lie behind a kept event. */
    ranking_set(ranking, oldest->list_index, account.tenant, 0);
    return LOG_ROOM_WORKED;
}
