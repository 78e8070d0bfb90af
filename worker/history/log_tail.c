/* Follows the log into the index, and wakes the subscriptions that it concerns.
 *
 * A key's next entry empties its waiting list, so a burst costs one visit to each subscriber. */
#include "worker/history/internal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

struct feed *feed_new(struct log_reader *reader, feed_wake *wake, void *context)
{
    struct feed *feed = calloc(1, sizeof *feed);
    if (!feed || !index_init(&feed->index)) {
        free(feed);
        return NULL;
    }
    feed->reader = reader;
    feed->wake = wake;
    feed->context = context;
    feed->position = log_reader_position(reader);
    list_init(&feed->behind);
    list_init(&feed->ahead);
    return feed;
}

void feed_free(struct feed *feed)
{
    if (!feed)
        return;
    index_free(&feed->index);
    splits_free(&feed->splits);
    buffer_free(&feed->memo.bytes);
    free(feed);
}

void feed_put_to_sleep(struct feed *feed, struct subscription *subscription)
{
    assert(subscription->state == SUBSCRIPTION_AWAKE);
    subscription_end_detour(feed, subscription);
    for (size_t i = 0; i < subscription->hold_count; i++) {
        struct hold *hold = &subscription->holds[i];
        if (list_is_empty(&hold->waiting))
            list_append(&hold->key->waiting, &hold->waiting);
    }
    subscription->state = SUBSCRIPTION_ASLEEP;
    subscription->live = true;
    feed->sleepers++;
}

bool feed_park(struct feed *feed, struct subscription *subscription, uint64_t position)
{
    struct detour *detour = subscription_detour(subscription);
    if (!detour)
        return false;
    detour->parked_until = position;
    list_append(&feed->behind, &detour->parked);
    subscription->state = SUBSCRIPTION_PARKED;
    return true;
}

static void wake(struct feed *feed, struct subscription *subscription)
{
    subscription->state = SUBSCRIPTION_AWAKE;
    feed->wake(feed->context, subscription->owner);
}

/* Runs before feed.position passes whatever is the news. */
static void wake_key(void *context, struct index_key *key)
{
    struct feed *feed = context;
    for (struct list *node; (node = list_take(&key->waiting));) {
        struct subscription *subscription = container_of(node, struct hold, waiting)->subscription;
        if (subscription->state != SUBSCRIPTION_ASLEEP)
            continue;
        /* What was evicted while it slept was not for it, and must not be taken for a gap. */
        subscription->cursor = max_u64(subscription->cursor, feed->position);
        feed->sleepers--;
        wake(feed, subscription);
    }
}

/* Nobody knows the topics of entries that were never read, so everyone has to look. But the log
 * also skips records that were no entries, and those must not cost a visit to each subscriber. */
static void skip_to(struct feed *feed, uint64_t position)
{
    struct log_loss loss;
    uint64_t first = 0;
    uint64_t last = 0;
    bool lost = log_reader_loss(feed->reader, TEXT("*"), feed->position, &loss) ||
                log_reader_next_hole(feed->reader, feed->position, &first, &last);
    for (size_t i = 0; lost && i < feed->index.held_count && feed->sleepers > 0; i++)
        wake_key(feed, feed->index.held[i]);
    feed->position = position;
}

static bool add_entry(struct feed *feed, const struct log_entry *entry)
{
    if (!index_add(&feed->index, entry, wake_key, feed)) {
        feed->unindexed = entry->sequence;
        errno = ENOMEM;
        return false;
    }
    feed->unindexed = 0;
    feed->position = entry->sequence;
    return true;
}

static bool retry_unindexed(struct feed *feed)
{
    struct log_entry entry;
    if (log_reader_get(feed->reader, feed->unindexed, &entry))
        return add_entry(feed, &entry);
    skip_to(feed, feed->unindexed);
    feed->unindexed = 0;
    return true;
}

static enum feed_progress follow(struct feed *feed, size_t budget)
{
    if (feed->unindexed != 0 && !retry_unindexed(feed))
        return FEED_FAILED;
    for (; budget > 0; budget--) {
        struct log_entry entry;
        switch (log_reader_next(feed->reader, &entry)) {
        case LOG_ENTRY:
            if (!add_entry(feed, &entry))
                return FEED_FAILED;
            break;
        case LOG_SKIPPED:
            skip_to(feed, log_reader_position(feed->reader));
            break;
        case LOG_END:
            feed->position = log_reader_position(feed->reader); /* not every record is an entry */
            return FEED_CAUGHT_UP;
        case LOG_RETRY:
            return FEED_FAILED;
        }
    }
    return FEED_MORE;
}

size_t feed_forget(struct feed *feed, size_t budget)
{
    size_t count = 0;
    struct log_entry entry;
    for (; count < budget && log_reader_take_evicted(feed->reader, &entry); count++) {
        splits_rescue(&feed->splits, &entry);
        index_remove(&feed->index, &entry);
        feed->lately_forgotten[feed->forgotten++ % LATELY_FORGOTTEN] = entry.sequence;
    }
    return count;
}

static void unpark(struct feed *feed, struct detour *detour)
{
    list_remove(&detour->parked);
    wake(feed, detour->subscription);
}

/* False if the cursor is still ahead, and there is patience left. */
static bool place_cursor(struct feed *feed, struct detour *detour, bool patient)
{
    struct subscription *subscription = detour->subscription;
    uint64_t position = 0;
    enum log_cursor kind =
        log_reader_resolve(feed->reader, (struct text){detour->id, detour->id_length}, &position);
    if (kind == CURSOR_AHEAD && patient)
        return false;
    if (kind == CURSOR_KNOWN) {
        subscription->cursor = subscription->told = position;
    } else {
        /* The client may have had some of what came in while it waited. */
        subscription->cursor = max_u64(subscription->cursor, position);
        subscription->unknown_cursor = true;
    }
    unpark(feed, detour);
    return true;
}

static void release_parked(struct feed *feed)
{
    list_for_each (node, &feed->behind) {
        struct detour *detour = container_of(node, struct detour, parked);
        if (detour->parked_until <= feed->position)
            unpark(feed, detour);
    }
    /* Polls are frequent, so this stops at the first that must wait on; feed_tick tries all. */
    list_for_each (node, &feed->ahead) {
        if (!place_cursor(feed, container_of(node, struct detour, parked), true))
            break;
    }
}

enum feed_progress feed_poll(struct feed *feed, size_t budget)
{
    /* First, because it gives back the memory and descriptors that following may need. */
    bool forgot_all = feed_forget(feed, budget) < budget;
    enum feed_progress progress = follow(feed, budget);
    feed->caught_up = progress == FEED_CAUGHT_UP;
    release_parked(feed);
    return feed->caught_up && !forgot_all ? FEED_MORE : progress;
}

void feed_tick(struct feed *feed, uint64_t now_ms)
{
    /* A node that lags cannot tell that an id does not exist. If it said so, its catching up would
     * repeat what the client has. */
    uint64_t known_ms = min_u64(now_ms, log_reader_complete_ms(feed->reader));
    list_for_each (node, &feed->ahead) {
        struct detour *detour = container_of(node, struct detour, parked);
        place_cursor(feed, detour, known_ms < detour->parked_until);
    }
}
