/* Waits change only when a record is committed, so a roll-back has nothing to undo. */
#include "broker/publish/finish_timers.h"

#include "base/os/timer_heap.h"
#include "base/util/clock.h"

#include <stdlib.h>

#define RETRY_MS 500

struct wait {
    struct timer timer;
    bool is_noted;
    struct list link;
    struct topic *topic;
    uint64_t duration_ms; /* 0: it is over, or not yet committed */
    uint64_t since_us;    /* wall time */
    uint64_t set_at;      /* the position of the record that gave the duration */
    uint64_t as_of;       /* and of the last one that it takes into account */
};

static void on_timer(struct timer *timer, void *context)
{
    struct waits *waits = context;
    timer_heap_set(waits->timers, timer, clock_monotonic_ms() + RETRY_MS);
    waits->expired(waits->context, container_of(timer, struct wait, timer)->topic);
}

bool waits_init(struct waits *waits, struct event_base *base)
{
    list_init(&waits->all);
    waits->timers = timer_heap_new(base, on_timer, waits);
    return waits->timers != NULL;
}

static void forget(struct waits *waits, struct wait *wait)
{
    timer_heap_cancel(waits->timers, &wait->timer);
    list_remove(&wait->link);
    waits->count--;
    wait->topic->wait = NULL;
    free(wait);
}

void waits_free(struct waits *waits)
{
    if (!waits->timers)
        return;
    list_for_each (link, &waits->all)
        forget(waits, container_of(link, struct wait, link));
    timer_heap_free(waits->timers);
}

static bool attach(struct waits *waits, struct topic *topic)
{
    if (topic->wait)
        return true;
    if (!timer_heap_reserve(waits->timers, waits->count + 1))
        return false;
    topic->wait = calloc(1, sizeof *topic->wait);
    if (!topic->wait)
        return false;
    topic->wait->topic = topic;
    list_append(&waits->all, &topic->wait->link);
    waits->count++;
    return true;
}

static void apply(struct waits *waits, struct wait *wait, const struct record *record)
{
    if (record->kind != RECORD_EVENT || record->duration_ms > 0) {
        waits->running -= wait->duration_ms > 0;
        waits->running += record->duration_ms > 0;
        wait->duration_ms = record->duration_ms;
        wait->set_at = record->position;
    }
    wait->since_us = record->time_us;
    wait->as_of = record->position;
    if (wait->duration_ms == 0) {
        timer_heap_cancel(waits->timers, &wait->timer);
        return;
    }
    uint64_t silent_ms = clock_since(clock_wall_us(), wait->since_us) / 1000;
    uint64_t left_ms = clock_since(wait->duration_ms, silent_ms) + waits->grace_ms;
    /* The clock is cut to the millisecond; one more keeps the timer from being early. */
    timer_heap_set(waits->timers, &wait->timer, clock_monotonic_ms() + left_ms + 1);
}

bool waits_restore(struct waits *waits, const struct record *note)
{
    struct topic *topic = catalog_take(waits->catalog, note->topics);
    if (!topic || !attach(waits, topic))
        return false;
    topic->wait->is_noted = true;
    apply(waits, topic->wait, note);
    return true;
}

static bool is_needless(const struct wait *wait)
{
    return wait->duration_ms == 0 && wait->topic->events == 0 && wait->topic->end == 0;
}

void waits_restored(struct waits *waits, uint64_t committed)
{
    list_for_each (link, &waits->all) {
        struct wait *wait = container_of(link, struct wait, link);
        struct topic *topic = wait->topic;
        wait->as_of = min_u64(wait->as_of, committed);
        if (is_needless(wait)) {
            forget(waits, wait);
            catalog_prune(waits->catalog, topic);
        }
    }
}

static void note(struct waits *waits, struct wait *wait)
{
    wait->is_noted = true;
    notes_add(waits->notes, &(struct record){
                                .kind = RECORD_FINISH_TIMER,
                                .position = wait->as_of,
                                .time_us = wait->since_us,
                                .topics = topic_name(wait->topic),
                                .duration_ms = wait->duration_ms,
                            });
}

void waits_restate(struct waits *waits)
{
    list_for_each (link, &waits->all) {
        struct wait *wait = container_of(link, struct wait, link);
        if (wait->is_noted)
            note(waits, wait);
    }
}

bool waits_prepare(struct waits *waits, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics;
         record->duration_ms > 0 && text_split(&rest, '\n', &name);)
        if (!attach(waits, catalog_find(waits->catalog, name)))
            return false;
    return true;
}

void waits_commit(struct waits *waits, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics; waits->count > 0 && text_split(&rest, '\n', &name);) {
        const struct topic *topic = catalog_find(waits->catalog, name);
        if (topic && topic->wait && record->position > topic->wait->as_of)
            apply(waits, topic->wait, record);
    }
}

void waits_release(struct waits *waits, struct topic *topic, const struct record *record)
{
    struct wait *wait = topic->wait;
    if (!wait)
        return;
    /* A wait that is over needs a note only while something on the disk could revive it. */
    bool rests_on_it = record->position == wait->set_at || record->position == wait->as_of;
    if (rests_on_it && (wait->duration_ms > 0 || wait->is_noted || topic->events > 0))
        note(waits, wait);
    if (is_needless(wait))
        forget(waits, wait);
}

bool waits_have_room(const struct waits *waits, const struct publication *publication)
{
    for (size_t i = 0; waits->running >= WAITS_MAX && i < publication->topic_count; i++) {
        const struct topic *topic = catalog_find(waits->catalog, publication->topics[i]);
        if (!topic || !topic->wait)
            return false;
    }
    return true;
}
