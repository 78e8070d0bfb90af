/* replay=latest: each matching topic's last event as of one position, and its end if it has one.
 *
 * With few topics, their last entries are picked from the index at once, however long their
 * history. With more, a list for each subscriber would take too much memory and time; then the
 * ordinary replay runs, in slices, and passes over whatever was superseded. */
#include "worker/history/internal.h"

#include <stdlib.h>

#define MAX_KEYS_VISITED 4096

struct harvest {
    struct buffer positions; /* of uint64_t */
    size_t visited;
    bool ends_only;
};

static void keep(struct harvest *harvest, uint64_t position)
{
    if (position != 0)
        buffer_append(&harvest->positions, &position, sizeof position);
}

/* False if there are too many keys. The tree is LOG_PREFIX_DEPTH + 2 levels deep at most. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool gather(struct harvest *harvest, const struct index_key *key, struct text selector)
{
    if (++harvest->visited > MAX_KEYS_VISITED)
        return false;
    if (!key->wildcard && selector_covers(selector, index_key_selector(key))) {
        keep(harvest, key->entries.last);
        if (key->finished && !harvest->ends_only)
            keep(harvest, position_set_last_but_one(&key->entries));
    }
    list_for_each (node, &key->children) {
        if (!gather(harvest, container_of(node, struct index_key, sibling), selector))
            return false;
    }
    return true;
}

static bool gather_all(struct harvest *harvest, const struct log_tail *log_tail,
                       const struct subscription *subscription)
{
    for (size_t i = 0; i < subscription->hold_count; i++) {
        const struct index_key *key = subscription->holds[i].key;
        const struct index_key *lister = index_lister(&log_tail->index, key);
        if (lister && !gather(harvest, lister, index_key_selector(key)))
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

static bool store_picks(struct harvest *harvest, struct position_set *picks)
{
    uint64_t *positions = (uint64_t *)(void *)harvest->positions.bytes;
    size_t count = harvest->positions.length / sizeof *positions;
    if (count > 1)
        qsort(positions, count, sizeof *positions, compare_positions);
    for (size_t i = 0; i < count; i++) {
        if (!position_set_append(picks, positions[i]))
            return false;
    }
    return !harvest->positions.failed;
}

void latest_drop_evicted_picks(struct log_tail *log_tail, struct subscription *subscription)
{
    struct position_set *picks = &subscription->detour->picks;
    struct log_entry entry;
    for (uint64_t position = subscription->cursor;
         (position = position_walk_peek(position_set_after(picks, position))) != 0;) {
        if (!log_reader_get(log_tail->reader, position, &entry))
            position_set_remove(picks, position);
    }
}

bool latest_start(struct log_tail *log_tail, struct subscription *subscription, bool ends_only)
{
    struct detour *detour = subscription_detour(subscription);
    if (!detour)
        return false;
    struct harvest harvest = {.ends_only = ends_only};
    detour->picked =
        (log_tail->caught_up || ends_only) && gather_all(&harvest, log_tail, subscription);
    bool stored = !detour->picked || store_picks(&harvest, &detour->picks);
    buffer_free(&harvest.positions);
    if (!stored)
        return false;

    detour->horizon = detour->picked ? log_tail->position : log_reader_committed(log_tail->reader);
    detour->excused = detour->horizon;
    detour->survivors = NOT_COUNTED;
    subscription->cursor = 0;
    if (detour->picked)
        latest_drop_evicted_picks(log_tail, subscription);
    selection_merge_pending(log_tail, subscription);
    uint64_t first = merge_peek(&log_tail->merge);
    subscription->cursor = first != 0 ? first - 1 : log_tail->position;
    return true;
}

static bool is_superseded(const struct index_key *key, uint64_t position, uint64_t horizon)
{
    uint64_t next = position_walk_peek(position_set_after(&key->entries, position));
    return next != 0 && next <= horizon && !(key->finished && next == key->entries.last);
}

bool latest_keeps(const struct log_tail *log_tail, const struct subscription *subscription,
                  const struct log_entry *entry)
{
    struct text topic;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &topic);) {
        const struct index_key *key = index_find(&log_tail->index, topic);
        if (key && !is_superseded(key, entry->position, subscription->detour->horizon) &&
            selection_covers(subscription, topic))
            return true;
    }
    return false;
}
