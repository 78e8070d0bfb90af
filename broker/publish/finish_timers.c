/* A timer changes only when a record is committed, so there is nothing to undo when a batch is
 * rolled back. */
#include "broker/publish/finish_timers.h"

#include "base/os/timer_heap.h"
#include "base/util/clock.h"

#include <stdlib.h>

#define RETRY_MS 500

struct finish_timer {
    struct timer heap_entry;
    bool is_in_state_file;
    struct list link;
    struct topic *topic;
    uint64_t duration_ms; /* 0 if the timer is stopped, or not yet committed */
    uint64_t since_us;    /* the wall time of the topic's last record */
    uint64_t set_at;      /* the position of the record that gave the duration */
    uint64_t as_of;       /* the position of the last record that was applied */
};

static void on_timer(struct timer *heap_entry, void *context)
{
    struct finish_timers *timers = context;
    timer_heap_set(timers->heap, heap_entry, clock_monotonic_ms() + RETRY_MS);
    timers->expired(timers->context,
                    container_of(heap_entry, struct finish_timer, heap_entry)->topic);
}

bool finish_timers_init(struct finish_timers *timers, struct event_base *base)
{
    list_init(&timers->all);
    timers->heap = timer_heap_new(base, on_timer, timers);
    return timers->heap != NULL;
}

static void forget(struct finish_timers *timers, struct finish_timer *timer)
{
    timer_heap_cancel(timers->heap, &timer->heap_entry);
    list_remove(&timer->link);
    timers->count--;
    timer->topic->finish_timer = NULL;
    free(timer);
}

void finish_timers_free(struct finish_timers *timers)
{
    if (!timers->heap)
        return;
    list_for_each (link, &timers->all)
        forget(timers, container_of(link, struct finish_timer, link));
    timer_heap_free(timers->heap);
}

static bool attach(struct finish_timers *timers, struct topic *topic)
{
    if (topic->finish_timer)
        return true;
    if (!timer_heap_reserve(timers->heap, timers->count + 1))
        return false;
    topic->finish_timer = calloc(1, sizeof *topic->finish_timer);
    if (!topic->finish_timer)
        return false;
    topic->finish_timer->topic = topic;
    list_append(&timers->all, &topic->finish_timer->link);
    timers->count++;
    return true;
}

static void apply(struct finish_timers *timers, struct finish_timer *timer,
                  const struct record *record)
{
    if (record->kind != RECORD_EVENT || record->duration_ms > 0) {
        timers->running -= timer->duration_ms > 0;
        timers->running += record->duration_ms > 0;
        timer->duration_ms = record->duration_ms;
        timer->set_at = record->position;
    }
    timer->since_us = record->time_us;
    timer->as_of = record->position;
    if (timer->duration_ms == 0) {
        timer_heap_cancel(timers->heap, &timer->heap_entry);
        return;
    }
    uint64_t silent_ms = clock_since(clock_wall_us(), timer->since_us) / 1000;
    uint64_t left_ms = clock_since(timer->duration_ms, silent_ms) + timers->grace_ms;
    /* The clock is rounded down to a millisecond, so add one to make sure that it is not early. */
    timer_heap_set(timers->heap, &timer->heap_entry, clock_monotonic_ms() + left_ms + 1);
}

bool finish_timers_restore(struct finish_timers *timers, const struct record *record)
{
    struct topic *topic = topic_table_find_or_add(timers->topics, record->topics);
    if (!topic || !attach(timers, topic))
        return false;
    topic->finish_timer->is_in_state_file = true;
    apply(timers, topic->finish_timer, record);
    return true;
}

static bool is_unneeded(const struct finish_timer *timer)
{
    return timer->duration_ms == 0 && timer->topic->events == 0 && timer->topic->end == 0;
}

void finish_timers_end_recovery(struct finish_timers *timers, uint64_t committed)
{
    list_for_each (link, &timers->all) {
        struct finish_timer *timer = container_of(link, struct finish_timer, link);
        struct topic *topic = timer->topic;
        timer->as_of = min_u64(timer->as_of, committed);
        if (is_unneeded(timer)) {
            forget(timers, timer);
            topic_table_prune(timers->topics, topic);
        }
    }
}

static void write_timer(struct finish_timers *timers, struct finish_timer *timer)
{
    timer->is_in_state_file = true;
    state_file_add(timers->state_file, &(struct record){
                                           .kind = RECORD_FINISH_TIMER,
                                           .position = timer->as_of,
                                           .time_us = timer->since_us,
                                           .topics = topic_name(timer->topic),
                                           .duration_ms = timer->duration_ms,
                                       });
}

void finish_timers_write_all(struct finish_timers *timers)
{
    list_for_each (link, &timers->all) {
        struct finish_timer *timer = container_of(link, struct finish_timer, link);
        if (timer->is_in_state_file)
            write_timer(timers, timer);
    }
}

bool finish_timers_reserve(struct finish_timers *timers, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics;
         record->duration_ms > 0 && text_split(&rest, '\n', &name);)
        if (!attach(timers, topic_table_find(timers->topics, name)))
            return false;
    return true;
}

void finish_timers_commit_record(struct finish_timers *timers, const struct record *record)
{
    struct text name;
    for (struct text rest = record->topics; timers->count > 0 && text_split(&rest, '\n', &name);) {
        const struct topic *topic = topic_table_find(timers->topics, name);
        if (topic && topic->finish_timer && record->position > topic->finish_timer->as_of)
            apply(timers, topic->finish_timer, record);
    }
}

void finish_timers_remove_record(struct finish_timers *timers, struct topic *topic,
                                 const struct record *record)
{
    struct finish_timer *timer = topic->finish_timer;
    if (!timer)
        return;
    /* Save the timer if the state it got from this record is still needed. A stopped timer is saved
     * only while an older record, in the log or the state file, could start it again. */
    bool depends_on_record = record->position == timer->set_at || record->position == timer->as_of;
    if (depends_on_record &&
        (timer->duration_ms > 0 || timer->is_in_state_file || topic->events > 0))
        write_timer(timers, timer);
    if (is_unneeded(timer))
        forget(timers, timer);
}

bool finish_timers_have_room(const struct finish_timers *timers,
                             const struct publication *publication)
{
    for (size_t i = 0; timers->running >= FINISH_TIMERS_MAX && i < publication->topic_count; i++) {
        const struct topic *topic = topic_table_find(timers->topics, publication->topics[i]);
        if (!topic || !topic->finish_timer)
            return false;
    }
    return true;
}

void finish_timer_read(const struct finish_timer *timer, uint64_t *duration_ms, uint64_t *since_ms)
{
    *duration_ms = timer->duration_ms;
    *since_ms = timer->since_us / 1000;
}
