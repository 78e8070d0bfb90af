/* Collects the filter cells of each committed topic, and of the wildcards that cover it. */
#include "broker/workers/wake_plan.h"

#include "shm/topics/keys.h"

/* The most that a sleeping worker falls behind. It can read this much from shared memory, too
 * quickly to delay its next event. */
#define MAX_UNREAD_RECORDS 256
#define MAX_UNREAD_BYTES (64u << 10)
/* A worker's tick comes at least four times within this. If a record is evicted before a worker has
 * read it, that worker checks every subscription for a gap, and a deep wildcard may get one. */
#define MAX_UNREAD_MS 1000

static void add_cell(struct wake_plan *plan, struct text stem, bool is_wildcard)
{
    if (plan->cell_count < WAKE_PLAN_CELLS)
        plan->cells[plan->cell_count++] = wake_cell_of(stem, is_wildcard);
    else
        plan->wakes_all = true;
}

static void add_topic(struct wake_plan *plan, struct text topic)
{
    add_cell(plan, topic, false);
    for (struct text stem = TEXT_ABSENT; !plan->wakes_all && key_next_stem(topic, &stem);)
        add_cell(plan, stem, true);
}

void wake_plan_add(struct wake_plan *plan, const struct record *record, uint64_t kept_ms)
{
    plan->has_records = true;
    plan->unread_records++;
    plan->unread_bytes += record->length;
    if (plan->unread_records > MAX_UNREAD_RECORDS || plan->unread_bytes > MAX_UNREAD_BYTES ||
        kept_ms < MAX_UNREAD_MS)
        plan->wakes_all = true;
    if (record_is_event_or_end(record)) {
        struct text topic;
        for (struct text rest = record->topics;
             !plan->wakes_all && text_split(&rest, '\n', &topic);)
            add_topic(plan, topic);
    } else if (record->kind != RECORD_TOUCH) {
        plan->wakes_all = true;
    }
}

static bool wakes_all(const struct wake_plan *plan)
{
    return plan->wakes_all || !plan->has_records;
}

bool wake_plan_wakes(const struct wake_plan *plan, const struct wake_filter *filter)
{
    return wakes_all(plan) || wake_filter_matches(filter, plan->cells, plan->cell_count);
}

void wake_plan_reset(struct wake_plan *plan)
{
    if (wakes_all(plan))
        plan->unread_records = plan->unread_bytes = 0;
    plan->cell_count = 0;
    plan->has_records = plan->wakes_all = false;
}
