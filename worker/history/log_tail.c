/* Reads new log entries into the index, and wakes the subscriptions that select them.
 *
 * A subscription that has sent everything sleeps on the waiting list of each of its keys. A key's
 * next entry empties that list, so a burst of events costs only one visit to each subscriber. */
#include "worker/history/internal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

struct log_tail *log_tail_new(struct log_reader *reader, log_tail_wake *wake, void *context)
{
    struct log_tail *log_tail = calloc(1, sizeof *log_tail);
    if (!log_tail || !topic_index_init(&log_tail->index)) {
        free(log_tail);
        return NULL;
    }
    log_tail->reader = reader;
    log_tail->wake = wake;
    log_tail->context = context;
    log_tail->position = log_reader_position(reader);
    list_init(&log_tail->awaiting_index);
    list_init(&log_tail->awaiting_cluster);
    return log_tail;
}

void log_tail_free(struct log_tail *log_tail)
{
    if (!log_tail)
        return;
    topic_index_free(&log_tail->index);
    partial_events_free(&log_tail->partial_events);
    buffer_free(&log_tail->batch_cache.bytes);
    free(log_tail);
}

const struct log_reader *log_tail_reader(const struct log_tail *log_tail)
{
    return log_tail->reader;
}

void log_tail_put_to_sleep(struct log_tail *log_tail, struct subscription *subscription)
{
    assert(subscription->state == SUBSCRIPTION_AWAKE);
    subscription_end_catch_up(log_tail, subscription);
    for (size_t i = 0; i < subscription->selector_ref_count; i++) {
        struct selector_ref *selector_ref = &subscription->selector_refs[i];
        if (list_is_empty(&selector_ref->waiting))
            list_append(&selector_ref->key->waiting, &selector_ref->waiting);
    }
    subscription->state = SUBSCRIPTION_ASLEEP;
    subscription->live = true;
    log_tail->sleeping_count++;
}

bool log_tail_park(struct log_tail *log_tail, struct subscription *subscription, uint64_t position)
{
    struct catch_up *catch_up = subscription_begin_catch_up(subscription);
    if (!catch_up)
        return false;
    catch_up->parked_until = position;
    list_append(&log_tail->awaiting_index, &catch_up->parked);
    subscription->state = SUBSCRIPTION_PARKED;
    return true;
}

static void wake(struct log_tail *log_tail, struct subscription *subscription)
{
    subscription->state = SUBSCRIPTION_AWAKE;
    log_tail->wake(log_tail->context, subscription->owner);
}

/* Wakes the subscriptions that sleep on a key. It must run before log_tail.position moves past the
 * new entry. */
static void wake_key(void *context, struct index_key *key)
{
    struct log_tail *log_tail = context;
    for (struct list *node; (node = list_take(&key->waiting));) {
        struct subscription *subscription =
            container_of(node, struct selector_ref, waiting)->subscription;
        if (subscription->state != SUBSCRIPTION_ASLEEP)
            continue;
        /* The entries that passed while it slept were not for it. Skip them, so that their eviction
         * is not mistaken for a gap. */
        subscription->cursor = max_u64(subscription->cursor, log_tail->position);
        log_tail->sleeping_count--;
        wake(log_tail, subscription);
    }
}

/* Moves past positions that the reader skipped. If entries were lost before they were read, their
 * topics are unknown, so every subscription is woken to check for a gap. The reader also skips
 * records that are not entries, and those must not wake anyone. */
static void skip_to(struct log_tail *log_tail, uint64_t position)
{
    struct log_loss loss;
    uint64_t first = 0;
    uint64_t last = 0;
    bool lost = log_reader_loss(log_tail->reader, TEXT("*"), log_tail->position, &loss) ||
                log_reader_next_lost_range(log_tail->reader, log_tail->position, &first, &last);
    for (size_t i = 0; lost && i < log_tail->index.referenced_count && log_tail->sleeping_count > 0;
         i++)
        wake_key(log_tail, log_tail->index.referenced[i]);
    log_tail->position = position;
}

static bool add_entry(struct log_tail *log_tail, const struct log_entry *entry)
{
    if (!topic_index_add(&log_tail->index, entry, wake_key, log_tail)) {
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
        case LOG_DAMAGED:
            skip_to(log_tail, log_reader_position(log_tail->reader));
            break;
        case LOG_END:
            /* The log may end with records that are not entries. */
            log_tail->position = log_reader_position(log_tail->reader);
            return LOG_TAIL_CAUGHT_UP;
        case LOG_RETRY:
            return LOG_TAIL_FAILED;
        }
    }
    return LOG_TAIL_MORE;
}

size_t log_tail_remove_evicted(struct log_tail *log_tail, size_t budget)
{
    size_t count = 0;
    struct log_entry entry;
    for (; count < budget && log_reader_take_evicted(log_tail->reader, &entry); count++) {
        partial_events_copy_evicted(&log_tail->partial_events, &entry);
        topic_index_remove(&log_tail->index, &entry);
        log_tail->recent_evictions[log_tail->evicted_count++ % RECENT_EVICTIONS] = entry.position;
    }
    return count;
}

static void unpark(struct log_tail *log_tail, struct catch_up *catch_up)
{
    list_remove(&catch_up->parked);
    wake(log_tail, catch_up->subscription);
}

/* Tries again to find a client's cursor that was ahead of the log. Returns false if it is still
 * ahead and `may_wait` is set. Otherwise the subscription is woken. */
static bool resolve_waiting_cursor(struct log_tail *log_tail, struct catch_up *catch_up,
                                   bool may_wait)
{
    struct subscription *subscription = catch_up->subscription;
    uint64_t position = 0;
    enum log_cursor kind = log_reader_resolve(
        log_tail->reader, (struct text){catch_up->id, catch_up->id_length}, &position);
    if (kind == CURSOR_AHEAD && may_wait)
        return false;
    if (kind == CURSOR_KNOWN) {
        subscription->cursor = subscription->client_position = position;
    } else {
        /* Do not start earlier than this: the client may already have some of the entries that
         * arrived while it waited. */
        subscription->cursor = max_u64(subscription->cursor, position);
        subscription->unknown_cursor = true;
    }
    unpark(log_tail, catch_up);
    return true;
}

static void release_parked(struct log_tail *log_tail)
{
    list_for_each (node, &log_tail->awaiting_index) {
        struct catch_up *catch_up = container_of(node, struct catch_up, parked);
        if (catch_up->parked_until <= log_tail->position)
            unpark(log_tail, catch_up);
    }
    /* Polls are frequent, so stop at the first cursor that is still ahead. log_tail_tick tries them
     * all. */
    list_for_each (node, &log_tail->awaiting_cluster) {
        if (!resolve_waiting_cursor(log_tail, container_of(node, struct catch_up, parked), true))
            break;
    }
}

enum log_tail_progress log_tail_poll(struct log_tail *log_tail, size_t budget)
{
    /* Remove evicted entries first: that frees memory and descriptors that reading may need. */
    bool removed_all = log_tail_remove_evicted(log_tail, budget) < budget;
    enum log_tail_progress progress = follow(log_tail, budget);
    log_tail->caught_up = progress == LOG_TAIL_CAUGHT_UP;
    release_parked(log_tail);
    return log_tail->caught_up && !removed_all ? LOG_TAIL_MORE : progress;
}

void log_tail_tick(struct log_tail *log_tail, uint64_t now_ms)
{
    /* A node that lags behind its cluster cannot know that an id does not exist. If it reported the
     * cursor as unknown, it would repeat events that the client already has as it caught up. */
    uint64_t known_ms = min_u64(now_ms, log_reader_complete_ms(log_tail->reader));
    list_for_each (node, &log_tail->awaiting_cluster) {
        struct catch_up *catch_up = container_of(node, struct catch_up, parked);
        resolve_waiting_cursor(log_tail, catch_up, known_ms < catch_up->parked_until);
    }
}
