/* Follows the log into the index, and wakes the subscriptions that it concerns.
 *
 * A key's next entry empties its waiting list, so a burst costs one visit to each subscriber. */
#include "worker/history/internal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

struct log_tail *log_tail_new(struct log_reader *reader, log_tail_wake *wake, void *context)
{
    struct log_tail *log_tail = calloc(1, sizeof *log_tail);
    if (!log_tail || !index_init(&log_tail->index)) {
        free(log_tail);
        return NULL;
    }
    log_tail->reader = reader;
    log_tail->wake = wake;
    log_tail->context = context;
    log_tail->position = log_reader_position(reader);
    list_init(&log_tail->behind);
    list_init(&log_tail->ahead);
    return log_tail;
}

void log_tail_free(struct log_tail *log_tail)
{
    if (!log_tail)
        return;
    index_free(&log_tail->index);
    splits_free(&log_tail->splits);
    buffer_free(&log_tail->memo.bytes);
    free(log_tail);
}

void log_tail_put_to_sleep(struct log_tail *log_tail, struct subscription *subscription)
{
    assert(subscription->state == SUBSCRIPTION_AWAKE);
    subscription_end_detour(log_tail, subscription);
    for (size_t i = 0; i < subscription->hold_count; i++) {
        struct hold *hold = &subscription->holds[i];
        if (list_is_empty(&hold->waiting))
            list_append(&hold->key->waiting, &hold->waiting);
    }
    subscription->state = SUBSCRIPTION_ASLEEP;
    subscription->live = true;
    log_tail->sleepers++;
}

bool log_tail_park(struct log_tail *log_tail, struct subscription *subscription, uint64_t position)
{
    struct detour *detour = subscription_detour(subscription);
    if (!detour)
        return false;
    detour->parked_until = position;
    list_append(&log_tail->behind, &detour->parked);
    subscription->state = SUBSCRIPTION_PARKED;
    return true;
}

static void wake(struct log_tail *log_tail, struct subscription *subscription)
{
    subscription->state = SUBSCRIPTION_AWAKE;
    log_tail->wake(log_tail->context, subscription->owner);
}

/* Runs before feed.position passes whatever is the news. */
static void wake_key(void *context, struct index_key *key)
{
    struct log_tail *log_tail = context;
    for (struct list *node; (node = list_take(&key->waiting));) {
        struct subscription *subscription = container_of(node, struct hold, waiting)->subscription;
        if (subscription->state != SUBSCRIPTION_ASLEEP)
            continue;
        /* What was evicted while it slept was not for it, and must not be taken for a gap. */
        subscription->cursor = max_u64(subscription->cursor, log_tail->position);
        log_tail->sleepers--;
        wake(log_tail, subscription);
    }
}

/* Nobody knows the topics of entries that were never read, so everyone has to look. But the log
 * also skips records that were no entries, and those must not cost a visit to each subscriber. */
static void skip_to(struct log_tail *log_tail, uint64_t position)
{
    struct log_loss loss;
    uint64_t first = 0;
    uint64_t last = 0;
    bool lost = log_reader_loss(log_tail->reader, TEXT("*"), log_tail->position, &loss) ||
                log_reader_next_lost_range(log_tail->reader, log_tail->position, &first, &last);
    for (size_t i = 0; lost && i < log_tail->index.held_count && log_tail->sleepers > 0; i++)
        wake_key(log_tail, log_tail->index.held[i]);
    log_tail->position = position;
}

static bool add_entry(struct log_tail *log_tail, const struct log_entry *entry)
{
    if (!index_add(&log_tail->index, entry, wake_key, log_tail)) {
        log_tail->unindexed = entry->position;
        errno = ENOMEM;
        return false;
    }
    log_tail->unindexed = 0;
    log_tail->position = entry->position;
    return true;
}

static bool retry_unindexed(struct log_tail *log_tail)
{
    struct log_entry entry;
    if (log_reader_get(log_tail->reader, log_tail->unindexed, &entry))
        return add_entry(log_tail, &entry);
    skip_to(log_tail, log_tail->unindexed);
    log_tail->unindexed = 0;
    return true;
}

static enum log_tail_progress follow(struct log_tail *log_tail, size_t budget)
{
    if (log_tail->unindexed != 0 && !retry_unindexed(log_tail))
        return LOG_TAIL_FAILED;
    for (; budget > 0; budget--) {
        struct log_entry entry;
        switch (log_reader_next(log_tail->reader, &entry)) {
        case LOG_ENTRY:
            if (!add_entry(log_tail, &entry))
                return LOG_TAIL_FAILED;
            break;
        case LOG_SKIPPED:
            skip_to(log_tail, log_reader_position(log_tail->reader));
            break;
        case LOG_END:
            log_tail->position =
                log_reader_position(log_tail->reader); /* not every record is an entry */
            return LOG_TAIL_CAUGHT_UP;
        case LOG_RETRY:
            return LOG_TAIL_FAILED;
        }
    }
    return LOG_TAIL_MORE;
}

size_t log_tail_forget(struct log_tail *log_tail, size_t budget)
{
    size_t count = 0;
    struct log_entry entry;
    for (; count < budget && log_reader_take_evicted(log_tail->reader, &entry); count++) {
        splits_rescue(&log_tail->splits, &entry);
        index_remove(&log_tail->index, &entry);
        log_tail->lately_forgotten[log_tail->forgotten++ % LATELY_FORGOTTEN] = entry.position;
    }
    return count;
}

static void unpark(struct log_tail *log_tail, struct detour *detour)
{
    list_remove(&detour->parked);
    wake(log_tail, detour->subscription);
}

/* False if the cursor is still ahead, and there is patience left. */
static bool place_cursor(struct log_tail *log_tail, struct detour *detour, bool patient)
{
    struct subscription *subscription = detour->subscription;
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(
        log_tail->reader, (struct text){detour->id, detour->id_length}, &position);
    if (kind == CURSOR_AHEAD && patient)
        return false;
    if (kind == CURSOR_KNOWN) {
        subscription->cursor = subscription->told = position;
    } else {
        /* The client may have had some of what came in while it waited. */
        subscription->cursor = max_u64(subscription->cursor, position);
        subscription->unknown_cursor = true;
    }
    unpark(log_tail, detour);
    return true;
}

static void release_parked(struct log_tail *log_tail)
{
    list_for_each (node, &log_tail->behind) {
        struct detour *detour = container_of(node, struct detour, parked);
        if (detour->parked_until <= log_tail->position)
            unpark(log_tail, detour);
    }
    /* Polls are frequent, so this stops at the first that must wait on; log_tail_tick tries all. */
    list_for_each (node, &log_tail->ahead) {
        if (!place_cursor(log_tail, container_of(node, struct detour, parked), true))
            break;
    }
}

enum log_tail_progress log_tail_poll(struct log_tail *log_tail, size_t budget)
{
    /* First, because it gives back the memory and descriptors that following may need. */
    bool forgot_all = log_tail_forget(log_tail, budget) < budget;
    enum log_tail_progress progress = follow(log_tail, budget);
    log_tail->caught_up = progress == LOG_TAIL_CAUGHT_UP;
    release_parked(log_tail);
    return log_tail->caught_up && !forgot_all ? LOG_TAIL_MORE : progress;
}

void log_tail_tick(struct log_tail *log_tail, uint64_t now_ms)
{
    /* A node that lags cannot tell that an id does not exist. If it said so, its catching up would
     * repeat what the client has. */
    uint64_t known_ms = min_u64(now_ms, log_reader_complete_ms(log_tail->reader));
    list_for_each (node, &log_tail->ahead) {
        struct detour *detour = container_of(node, struct detour, parked);
        place_cursor(log_tail, detour, known_ms < detour->parked_until);
    }
}
