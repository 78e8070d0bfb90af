/* Loads and stores rows. Callers change only a topic's own row. topic_store compares it with the
 * stored one and derives everything else, so the wildcards and totals cannot drift from the rows.
 */
#include "broker/topics/table_internal.h"

#include "base/util/clock.h"

bool table_check(struct topic_table *table, enum index_result result)
{
    if (result != INDEX_OK)
        table_break(table, result == INDEX_DAMAGED ? "a file is damaged or unreadable"
                                                   : "out of memory or descriptors");
    return table_is_working(table);
}

static void check_room(struct topic_table *table, bool had_room)
{
    if (!had_room)
        table_break(table, "its memory is full");
}

void table_set(struct topic_table *table, const struct index_key *key, struct text value)
{
    check_room(table, index_writer_set(table->writer, key, value));
}

bool table_scan(struct topic_table *table, struct text prefix, struct buffer *last, size_t limit,
                struct buffer *batch, bool *is_last)
{
    static const char before_topics[] = {KEYS_TOPIC - 1};
    struct text start = prefix.length > 0 ? TEXT("") : (struct text){before_topics, 1};
    enum index_result result = INDEX_RETRY;
    if (buffer_reserve(last, INDEX_KEY_MAX_BYTES))
        result = index_reader_scan(table->index, prefix, last->length ? buffer_text(last) : start,
                                   limit, batch, is_last);
    last->failed = false;
    return result != INDEX_RETRY && table_check(table, result);
}

static bool load_row(struct topic_table *table, const struct index_key *key, struct topic_row *row)
{
    if (!table_check(table, row_lookup(table->index, key, row)))
        return false;
    if (row->empty_ms > 0 && row_is_forgotten(row, row_forget_before_ms(table->summary)))
        *row = (struct topic_row){.forgotten = topic_row_last_position(row),
                                  .deleted = row->deleted,
                                  .first_readable = row->first_readable,
                                  .released = row->released};
    else if (row->empty_ms == 0 && row->deleted == 0 && !topic_row_in_use(row))
        row->forgotten = max_u64(row->forgotten, table->summary->forgotten);
    return true;
}

static void store_row(struct topic_table *table, const struct index_key *key, struct topic_row *row)
{
    if (topic_row_in_use(row) || row->released + 1 < row->first_readable)
        row->empty_ms = 0;
    else if (row->empty_ms == 0)
        row->empty_ms = clock_wall_ms();
    char bytes[TOPIC_ROW_MAX_BYTES];
    table_set(table, key, (struct text){bytes, topic_row_encode(row, bytes)});
}

bool topic_load_stored(struct topic_table *table, struct text name, struct topic *out)
{
    out->key = index_reader_key(table->index, name);
    if (!load_row(table, &out->key, &out->row))
        return false;
    out->stored = out->row;
    return true;
}

bool topic_load(struct topic_table *table, struct text name, struct topic *out)
{
    if (!topic_load_stored(table, name, out))
        return false;
    if (!table->summary->deletions_pending || out->row.created == 0)
        return true;
    struct covering_deletions deletions;
    if (!table_check(table, row_lookup_deletions(table->index, name, out->row.created, &deletions)))
        return false;
    if (deletions.first > 0)
        hiding_delete_covered(table, out, deletions.first);
    return true;
}

/* What a topic's change means for each wildcard above it. */
struct wildcard_change {
    uint64_t evicted, trimmed, erased, erased_by, tenant_eviction;
    int topics;
};

static void change_wildcards(struct topic_table *table, struct text selector,
                             struct wildcard_change change)
{
    struct text stem = TEXT_ABSENT;
    for (int depth = 0; depth <= TOPIC_PREFIX_DEPTH && key_next_stem(selector, &stem); depth++) {
        struct key_bytes bytes;
        struct index_key key = index_reader_key(table->index, key_of_stem(stem, &bytes));
        struct topic_row row;
        if (!load_row(table, &key, &row))
            return;
        row.evicted = max_u64(row.evicted, change.evicted);
        row.trimmed = max_u64(row.trimmed, change.trimmed);
        row.erased = max_u64(row.erased, change.erased);
        row.tenant_eviction = max_u64(row.tenant_eviction, change.tenant_eviction);
        row.erased_by = max_u64(row.erased_by, change.erased_by);
        if (change.topics > 0 || row.topics > 0)
            row.topics += (uint64_t)change.topics;
        store_row(table, &key, &row);
    }
}

static uint64_t if_raised(uint64_t now, uint64_t before)
{
    return now > before ? now : 0;
}

/* `sign` is 1 to add the row, or UINT64_MAX, which wraps as -1 does, to subtract it. */
static void count_in_totals(struct table_totals *totals, const struct topic_row *row, uint64_t sign)
{
    totals->finish_timers += sign * (row->finish_after_ms > 0);
    totals->durable_streams += sign * (row->settings > 0);
    totals->latest_bytes[row->last_event_list % LOG_SEGMENT_LISTS] += sign * row->last_event_bytes;
    totals->latest_bytes[row->end_list % LOG_SEGMENT_LISTS] += sign * row->end_bytes;
}

void topic_store(struct topic_table *table, struct topic *topic)
{
    struct topic_row *row = &topic->row;
    const struct topic_row *stored = &topic->stored;
    timers_update(table, topic);
    if (!table_is_working(table) || memcmp(row, stored, sizeof *row) == 0)
        return;
    count_in_totals(&table->totals, stored, UINT64_MAX);
    count_in_totals(&table->totals, row, 1);
    if (tenants_are_on(table))
        tenants_count_change(table, topic);
    summary_raise(&table->summary->evicted, row->evicted);
    summary_raise(&table->summary->hidden, max_u64(row->erased, row->trimmed));

    struct wildcard_change change = {
        .evicted = if_raised(row->evicted, stored->evicted),
        .trimmed = if_raised(row->trimmed, stored->trimmed),
        .erased = if_raised(row->erased, stored->erased),
        .tenant_eviction = if_raised(row->tenant_eviction, stored->tenant_eviction),
        .erased_by = row->erased_by,
        .topics = topic_row_in_use(row) - topic_row_in_use(stored),
    };
    if (change.evicted || change.trimmed || change.erased || change.tenant_eviction ||
        change.topics)
        change_wildcards(table, topic->key.text, change);
    store_row(table, &topic->key, row);
    durable_follow_row(table, topic);
    topic->stored = *row;
}

void table_list_record(struct topic_table *table, const struct index_key *topic,
                       struct text selector, const struct record *record)
{
    uint64_t posting = posting_of(record->position, record->list_index);
    if (topic)
        check_room(table, index_writer_add_posting(table->writer, topic, posting));
    struct text stem = TEXT_ABSENT;
    for (int depth = 0; depth <= TOPIC_PREFIX_DEPTH && key_next_stem(selector, &stem); depth++) {
        struct key_bytes bytes;
        struct index_key key = index_reader_key(table->index, key_of_stem(stem, &bytes));
        check_room(table, index_writer_add_posting(table->writer, &key, posting));
    }
}

void table_list_publisher_id(struct topic_table *table, const struct record *record)
{
    struct key_bytes bytes;
    struct index_key key = index_reader_id_key(table->index, record->publisher_id, &bytes);
    check_room(table, index_writer_add_posting(table->writer, &key,
                                               posting_of(record->position, record->list_index)));
}

void wildcard_delete(struct topic_table *table, struct text selector, uint64_t position)
{
    uint64_t depth = 0;
    for (size_t i = 0; i < selector.length; i++)
        depth += selector.bytes[i] == '/';
    summary_raise(&table->summary->deepest_deletion, depth);

    struct key_bytes bytes;
    struct index_key key = index_reader_key(table->index, key_of_selector(selector, &bytes));
    struct topic_row row;
    if (!load_row(table, &key, &row))
        return;
    row.deleted = position;
    row.empty_ms = 0;
    store_row(table, &key, &row);
    /* The reader works out the last entry that the deletion hides. */
    if (depth <= TOPIC_PREFIX_DEPTH &&
        table_check(table, topic_reader_row(table->reader, selector, &row)) && row.erased > 0)
        change_wildcards(table, selector, (struct wildcard_change){.erased = row.erased});
}
