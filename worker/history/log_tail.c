/* Follows the log, and wakes the subscriptions that select its new entries.
 *
 * A subscription that has sent everything sleeps on the waiting list of each of its keys. A key's
 * next entry empties that list, so a burst of events costs only one visit to each subscriber. The
 * list is first moved to refs_to_wake as a whole, so that waking can stop and resume anywhere. */
#include "worker/history/internal.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#define SHORTEST_RETRY_MS 2
#define LONGEST_RETRY_MS 200
/* Many subscriptions that wait, as while the topic index is rebuilt, try again less often. */
#define RETRIES_PER_MS 32
/* What trying patterns may cost for one entry. Further candidates are simply woken, and try their
 * patterns in their own batches, which are spread over turns of the loop. */
#define MATCHING_BUDGET 1024

struct log_tail *log_tail_new(struct log_reader *log, struct topic_reader *topics,
                              struct wake_filter *wake_filter, log_tail_wake *wake, void *context)
{
    struct log_tail *log_tail = calloc(1, sizeof *log_tail);
    if (!log_tail || !selector_keys_init(&log_tail->keys, wake_filter)) {
        free(log_tail);
        return NULL;
    }
    log_tail->log = log;
    log_tail->topics = topics;
    log_tail->wake = wake;
    log_tail->context = context;
    log_tail->position = log_tail->woken_through = log_reader_followed(log);
    struct list *lists[] = {
        &log_tail->refs_to_wake,    &log_tail->keys_to_wake,     &log_tail->ready,
        &log_tail->cursors_to_try,  &log_tail->awaiting_tail,    &log_tail->awaiting_disk,
        &log_tail->awaiting_cursor, &log_tail->awaiting_backlog, &log_tail->newest_lists,
    };
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    return log_tail;
}

void log_tail_free(struct log_tail *log_tail)
{
    if (!log_tail)
        return;
    selector_keys_free(&log_tail->keys);
    partial_events_free(&log_tail->partial_events);
    buffer_free(&log_tail->batch_cache.bytes);
    buffer_free(&log_tail->converted);
    buffer_free(&log_tail->scan_after);
    free(log_tail);
}

const struct log_reader *log_tail_reader(const struct log_tail *log_tail)
{
    return log_tail->log;
}

void log_tail_prepare_durable(const struct log_tail *log_tail, struct text name,
                              struct durable_reader *out)
{
    out->log = log_tail->log;
    out->topics = log_tail->topics;
    out->name = name;
}

bool log_tail_has_subscribers(const struct log_tail *log_tail, struct text topic)
{
    return selector_keys_find(&log_tail->keys, topic, KEY_TOPIC) != NULL;
}

struct selection log_tail_everything(const struct log_tail *log_tail)
{
    static const struct text star = {"*", 1};
    return (struct selection){log_tail->log, log_tail->topics, &star, .count = 1,
                              .grants = read_grants_all()};
}

void log_tail_put_to_sleep(struct log_tail *log_tail, struct subscription *subscription)
{
    assert(subscription->state == SUBSCRIPTION_AWAKE);
    subscription_end_catch_up(log_tail, subscription);
    for (size_t i = 0; i < subscription->ref_count; i++) {
        struct key_ref *ref = &subscription->refs[i];
        if (list_is_empty(&ref->waiting))
            list_append(&ref->key->waiting, &ref->waiting);
    }
    subscription->state = SUBSCRIPTION_ASLEEP;
    subscription->live = true;
    subscription->behind = false;
}

void log_tail_park(struct subscription *subscription, struct list *list)
{
    list_append(list, &subscription->catch_up->parked);
    subscription->state = SUBSCRIPTION_PARKED;
}

static void wake(struct log_tail *log_tail, struct subscription *subscription)
{
    subscription->state = SUBSCRIPTION_AWAKE;
    log_tail->wake(log_tail->context, subscription->owner);
}

static void wake_sleeper(struct log_tail *log_tail, struct subscription *subscription)
{
    if (subscription->state != SUBSCRIPTION_ASLEEP)
        return;
    /* The entries that passed while it slept were not for it. Skip them, so that their eviction is
     * not mistaken for a gap. */
    subscription->cursor = max_u64(subscription->cursor, log_tail->woken_through);
    wake(log_tail, subscription);
}

static void notify_key(struct log_tail *log_tail, struct selector_key *key, bool may_be_end)
{
    if (!key)
        return;
    key->last = log_tail->position;
    key->may_be_finished |= may_be_end && key->kind == KEY_TOPIC;
    list_append_all(&log_tail->refs_to_wake, &key->waiting);
}

/* `name` is a topic, or a selector that is being deleted. */
static void notify_keys(struct log_tail *log_tail, struct text name, const struct log_entry *entry)
{
    const struct selector_keys *keys = &log_tail->keys;
    notify_key(log_tail, selector_keys_find(keys, name, KEY_TOPIC), entry->is_end);
    struct text deepest = {name.bytes, 0};
    for (size_t length = 0, depth = 0;; depth++) {
        struct text prefix = {name.bytes, length};
        notify_key(log_tail, selector_keys_find(keys, prefix, KEY_WILDCARD), false);
        if (depth <= TOPIC_PREFIX_DEPTH)
            deepest = prefix;
        const char *slash = memchr(name.bytes + length, '/', name.length - length);
        if (!slash)
            break;
        length = (size_t)(slash + 1 - name.bytes);
    }
    if (entry->is_deletion && selector_is_wildcard(name))
        notify_key(log_tail, selector_keys_find(keys, deepest, KEY_DELETION), false);
}

static void notify_pattern(void *log_tail, struct indexed_pattern *indexed)
{
    notify_key(log_tail, selector_key_of_pattern(indexed), false);
}

/* Returns the number of topics, plus the cost of matching them. */
static size_t pass_entry(struct log_tail *log_tail, const struct log_entry *entry)
{
    log_tail->previous_entry = log_tail->last_entry;
    log_tail->last_entry = log_tail->position = entry->position;
    log_tail->last_entry_time_us = entry->time_us;
    size_t count = 0;
    struct text name;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &name); count++) {
        notify_keys(log_tail, name, entry);
        if (!entry->is_deletion)
            count += pattern_index_search(&log_tail->keys.patterns, name,
                                          MATCHING_BUDGET - min_u64(count, MATCHING_BUDGET),
                                          notify_pattern, log_tail);
    }
    return count;
}

/* True if the positions after log_tail.position, up to `through`, may have held an entry. */
static bool has_missed_entries(const struct log_tail *log_tail, uint64_t through)
{
    uint64_t position, first, last;
    struct position_page page = {&position, .capacity = 1};
    return topic_reader_forwards(log_tail->topics, TEXT("*"), log_tail->position, through, &page) !=
               INDEX_OK ||
           page.count > 0 || !page.done ||
           topic_reader_dropped_through(log_tail->topics) > log_tail->position ||
           (log_reader_next_lost_range(log_tail->log, log_tail->position, &first, &last) &&
            first <= through);
}

/* Moves past positions that gave no entry. If entries were gone before they were read, their topics
 * are unknown here, so every subscription is woken to check for a gap. */
static void pass_without_entry(struct log_tail *log_tail, bool is_damaged)
{
    uint64_t through = log_reader_followed(log_tail->log);
    if (is_damaged || has_missed_entries(log_tail, through)) {
        log_tail->unseen_through = through;
        list_append_all(&log_tail->keys_to_wake, &log_tail->keys.all);
    }
    log_tail->position = through;
}

static struct catch_up *first_parked(const struct list *list)
{
    return list_is_empty(list) ? NULL : container_of(list->next, struct catch_up, parked);
}

static void unpark(struct log_tail *log_tail, struct catch_up *catch_up)
{
    list_remove(&catch_up->parked);
    wake(log_tail, catch_up->subscription);
}

/* A subscription that opened while this node lagged behind its cluster starts with the first entry
 * that was published after it opened. Returns false if the oldest one must go on waiting. */
static bool release_from_backlog(struct log_tail *log_tail)
{
    struct catch_up *catch_up = first_parked(&log_tail->awaiting_backlog);
    if (!catch_up)
        return false;
    bool is_newer = log_tail->last_entry_time_us >= catch_up->opened_wall_us;
    if (!is_newer && (log_reader_complete_ms(log_tail->log) < catch_up->opened_ms ||
                      log_reader_committed(log_tail->log) > log_tail->position))
        return false;
    struct subscription *subscription = catch_up->subscription;
    subscription->cursor =
        max_u64(subscription->cursor, is_newer ? log_tail->previous_entry : log_tail->last_entry);
    unpark(log_tail, catch_up);
    return true;
}

/* Does one of the pending wake-ups. Returns false if there is none. */
static bool wake_next(struct log_tail *log_tail)
{
    struct list *node;
    struct catch_up *catch_up;
    if ((node = list_take(&log_tail->refs_to_wake))) {
        wake_sleeper(log_tail, container_of(node, struct key_ref, waiting)->subscription);
    } else if ((node = list_take(&log_tail->keys_to_wake))) {
        list_append(&log_tail->keys.all, node);
        notify_key(log_tail, container_of(node, struct selector_key, link), true);
    } else if ((catch_up = first_parked(&log_tail->ready))) {
        unpark(log_tail, catch_up);
    } else {
        return release_from_backlog(log_tail);
    }
    return true;
}

/* Looks for the cursors that were ahead of the log: for all of them after a tick, and otherwise
 * only until the first that is still ahead. Returns what is left of the budget. */
static size_t try_cursors(struct log_tail *log_tail, size_t budget)
{
    for (struct catch_up *catch_up; budget > 0; budget--) {
        bool after_tick = !list_is_empty(&log_tail->cursors_to_try);
        catch_up =
            first_parked(after_tick ? &log_tail->cursors_to_try : &log_tail->awaiting_cursor);
        if (!catch_up)
            break;
        if (start_position_try_cursor(log_tail, catch_up)) {
            unpark(log_tail, catch_up);
        } else if (after_tick) {
            list_remove(&catch_up->parked);
            list_append(&log_tail->awaiting_cursor, &catch_up->parked);
        } else {
            break;
        }
    }
    return budget;
}

static enum log_tail_progress follow(struct log_tail *log_tail, size_t budget)
{
    for (size_t spent = 0; spent / LOG_TAIL_WAKES_PER_UNIT < budget;) {
        if (wake_next(log_tail)) {
            spent++;
            continue;
        }
        log_tail->woken_through = log_tail->position;
        struct log_entry entry;
        enum log_step step = log_reader_follow(log_tail->log, &entry);
        if (step == LOG_END)
            return LOG_TAIL_CAUGHT_UP;
        if (step == LOG_RETRY)
            return errno == EAGAIN ? LOG_TAIL_WAITING : LOG_TAIL_FAILED;
        size_t cost = 1;
        if (step == LOG_ENTRY)
            cost = pass_entry(log_tail, &entry);
        else
            pass_without_entry(log_tail, step == LOG_DAMAGED);
        spent += cost * LOG_TAIL_WAKES_PER_UNIT;
        list_append_all(&log_tail->ready, &log_tail->awaiting_tail);
    }
    return LOG_TAIL_MORE;
}

enum log_tail_progress log_tail_poll(struct log_tail *log_tail, size_t budget)
{
    log_tail->progress = follow(log_tail, budget);
    if (try_cursors(log_tail, budget / 4 + 1) == 0 && log_tail->progress == LOG_TAIL_CAUGHT_UP)
        log_tail->progress = LOG_TAIL_MORE;
    return log_tail->progress;
}

bool log_tail_prepare_to_wait(struct log_tail *log_tail)
{
    wake_filter_want_everything(log_tail->keys.wake_filter,
                                !list_is_empty(&log_tail->awaiting_tail) ||
                                    !list_is_empty(&log_tail->awaiting_cursor) ||
                                    !list_is_empty(&log_tail->awaiting_backlog));
    if (log_tail->progress != LOG_TAIL_CAUGHT_UP)
        return log_tail->progress != LOG_TAIL_MORE;
    return log_reader_committed(log_tail->log) <= log_reader_followed(log_tail->log);
}

void log_tail_tick(struct log_tail *log_tail, uint64_t now_ms)
{
    log_tail->now_ms = now_ms;
    list_append_all(&log_tail->cursors_to_try, &log_tail->awaiting_cursor);
}

uint64_t log_tail_retry_delay_ms(const struct log_tail *log_tail)
{
    if (log_tail->progress != LOG_TAIL_WAITING && list_is_empty(&log_tail->awaiting_disk))
        return 0;
    return min_u64(SHORTEST_RETRY_MS + log_tail->awaiting_disk_count / RETRIES_PER_MS,
                   LONGEST_RETRY_MS);
}

void log_tail_retry(struct log_tail *log_tail)
{
    list_append_all(&log_tail->ready, &log_tail->awaiting_disk);
    log_tail->awaiting_disk_count = 0;
}
