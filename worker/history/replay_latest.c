/* Implements replay=latest: a snapshot of each selected topic's last event as of one position,
 * followed by the topic's end if it is finished.
 *
 * With few topics, their last entries are collected from the index into a snapshot list, however
 * long their history is. With many, a list for each subscriber would take too much memory and time.
 * The ordinary replay then runs instead, batch by batch, and skips each entry that a later one has
 * superseded. */
#include "worker/history/internal.h"

#include <stdlib.h>

#define MAX_KEYS_VISITED 4096

struct collector {
    struct buffer positions; /* of uint64_t */
    size_t visited;
    bool ends_only;
};

static void keep(struct collector *collector, uint64_t position)
{
    if (position != 0)
        buffer_append(&collector->positions, &position, sizeof position);
}

/* Collects the last entries of the selected topics under `key`. Returns false if there are too many
 * keys. The recursion is at most LOG_PREFIX_DEPTH + 2 levels deep. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool gather(struct collector *collector, const struct index_key *key, struct text selector)
{
    if (++collector->visited > MAX_KEYS_VISITED)
        return false;
    if (!key->wildcard && selector_covers(selector, index_key_selector(key))) {
        keep(collector, key->entries.last);
        if (key->finished && !collector->ends_only)
            keep(collector, position_set_last_but_one(&key->entries));
    }
    list_for_each (node, &key->children) {
        if (!gather(collector, container_of(node, struct index_key, sibling), selector))
            return false;
    }
    return true;
}

static bool gather_all(struct collector *collector, const struct log_tail *log_tail,
                       const struct subscription *subscription)
{
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        const struct index_key *key = subscription->selector_refs[i].key;
        const struct index_key *listing_key = topic_index_listing_key(&log_tail->index, key);
        if (listing_key && !gather(collector, listing_key, index_key_selector(key)))
            return false;
    }
    return true;
}

static int compare_positions(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static bool store_snapshot_list(struct collector *collector, struct position_set *snapshot_list)
{
    uint64_t *positions = (uint64_t *)(void *)collector->positions.bytes;
    size_t count = collector->positions.length / sizeof *positions;
    if (count > 1)
        qsort(positions, count, sizeof *positions, compare_positions);
    for (size_t i = 0; i < count; i++) {
        if (!position_set_append(snapshot_list, positions[i]))
            return false;
    }
    return !collector->positions.failed;
}

void replay_latest_drop_evicted(struct log_tail *log_tail, struct subscription *subscription)
{
    struct position_set *snapshot_list = &subscription->catch_up->snapshot_list;
    struct log_entry entry;
    for (uint64_t position = subscription->cursor;
         (position = position_iterator_peek(position_set_after(snapshot_list, position))) != 0;) {
        if (!log_reader_get(log_tail->reader, position, &entry))
            position_set_remove(snapshot_list, position);
    }
}

bool replay_latest_start(struct log_tail *log_tail, struct subscription *subscription,
                         bool ends_only)
{
    struct catch_up *catch_up = subscription_begin_catch_up(subscription);
    if (!catch_up)
        return false;
    struct collector collector = {.ends_only = ends_only};
    catch_up->has_snapshot_list =
        (log_tail->caught_up || ends_only) && gather_all(&collector, log_tail, subscription);
    bool stored =
        !catch_up->has_snapshot_list || store_snapshot_list(&collector, &catch_up->snapshot_list);
    buffer_free(&collector.positions);
    if (!stored)
        return false;

    catch_up->snapshot_position =
        catch_up->has_snapshot_list ? log_tail->position : log_reader_committed(log_tail->reader);
    catch_up->gap_reported_through = catch_up->snapshot_position;
    catch_up->kept_before_gap = NOT_COUNTED;
    subscription->cursor = 0;
    if (catch_up->has_snapshot_list)
        replay_latest_drop_evicted(log_tail, subscription);
    selectors_merge_pending(log_tail, subscription);
    uint64_t first = position_merge_peek(&log_tail->merge);
    subscription->cursor = first != 0 ? first - 1 : log_tail->position;
    return true;
}

static bool is_superseded(const struct index_key *key, uint64_t position,
                          uint64_t snapshot_position)
{
    uint64_t next = position_iterator_peek(position_set_after(&key->entries, position));
    return next != 0 && next <= snapshot_position && !(key->finished && next == key->entries.last);
}

bool replay_latest_keeps(const struct log_tail *log_tail, const struct subscription *subscription,
                         const struct log_entry *entry)
{
    struct text topic;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);) {
        const struct index_key *key = topic_index_find(&log_tail->index, topic);
        if (key &&
            !is_superseded(key, entry->position, subscription->catch_up->snapshot_position) &&
            selectors_cover(subscription, topic))
            return true;
    }
    return false;
}
