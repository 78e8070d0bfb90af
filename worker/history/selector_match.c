/* Matches a subscription's selectors against topics, and finds their entries in the index. */
#include "worker/history/internal.h"

#include <stdlib.h>

/* The order of selector_refs. Any total order would do, and this one decides most comparisons
 * without reading the text. */
static int compare_stem(struct text stem, bool wildcard, const struct index_key *key)
{
    struct text other = index_key_stem(key);
    if (wildcard != key->wildcard)
        return wildcard ? 1 : -1;
    if (stem.length != other.length)
        return stem.length > other.length ? 1 : -1;
    return memcmp(stem.bytes, other.bytes, stem.length);
}

static int compare_refs(const void *a, const void *b)
{
    const struct index_key *key = ((const struct selector_ref *)a)->key;
    return compare_stem(index_key_stem(key), key->wildcard, ((const struct selector_ref *)b)->key);
}

void selectors_sort(struct subscription *subscription)
{
    if (subscription->selector_ref_count > 1)
        qsort(subscription->selector_refs, subscription->selector_ref_count,
              sizeof(struct selector_ref), compare_refs);
}

static bool has_selector(const struct subscription *subscription, struct text stem, bool wildcard)
{
    size_t low = 0;
    size_t high = subscription->selector_ref_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        int order = compare_stem(stem, wildcard, subscription->selector_refs[middle].key);
        if (order == 0)
            return true;
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return false;
}

bool selectors_cover(const struct subscription *subscription, struct text topic)
{
    if (has_selector(subscription, topic, false))
        return true;
    for (size_t length = 0; length <= topic.length; length++) {
        if ((length == 0 || topic.bytes[length - 1] == '/') &&
            has_selector(subscription, (struct text){topic.bytes, length}, true))
            return true;
    }
    return false;
}

struct text selectors_first_topic(const struct subscription *subscription, struct text topics)
{
    struct text topic;
    while (text_split(&topics, '\n', &topic)) {
        if (selectors_cover(subscription, topic))
            return topic;
    }
    return TEXT_ABSENT;
}

bool selectors_are_finished(const struct subscription *subscription)
{
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        if (!subscription->selector_refs[i].key->finished)
            return false;
    }
    return true;
}

const struct index_key *selectors_merge(struct log_tail *log_tail,
                                        const struct subscription *subscription, uint64_t after)
{
    const struct index_key *added = NULL;
    log_tail->merge.count = 0;
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        const struct index_key *key =
            topic_index_listing_key(&log_tail->index, subscription->selector_refs[i].key);
        if (key && key != added && position_merge_add(&log_tail->merge, &key->entries, after))
            added = key;
    }
    return log_tail->merge.count == 1 ? added : NULL;
}

const struct index_key *selectors_merge_pending(struct log_tail *log_tail,
                                                const struct subscription *subscription)
{
    if (!subscription_has_snapshot_list(subscription))
        return selectors_merge(log_tail, subscription, subscription->cursor);
    log_tail->merge.count = 0;
    position_merge_add(&log_tail->merge, &subscription->catch_up->snapshot_list,
                       subscription->cursor);
    return NULL;
}
