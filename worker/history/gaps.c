/* Finds what a subscription has lost, and tells it once, as broker.gap.
 *
 * A loss is told only when the index has caught up with it: it has read that far, and lists no
 * evicted entry. So whatever is missing from the index later is a new loss. */
#include "worker/history/internal.h"

/* More than the longest broker.gap. */
#define GAP_BYTES (96 + EVENT_ID_BYTES)

enum step gap_forget_evicted(struct pass *pass)
{
    if (pass->effort == 0)
        return STEP_FULL;
    size_t count = log_tail_forget(pass->log_tail, pass->effort);
    pass->effort -= count;
    return count > 0 ? STEP_AGAIN : STEP_DONE;
}

enum step gap_tell_loss(struct pass *pass, bool certain)
{
    struct log_tail *log_tail = pass->log_tail;
    struct subscription *subscription = pass->subscription;
    if (pass_room(pass) < GAP_BYTES)
        return STEP_FULL;
    uint64_t reach = log_tail->position;
    if (subscription_has_picks(subscription)) {
        latest_drop_evicted_picks(log_tail, subscription);
        reach = subscription->detour->horizon;
    }
    /* The id goes as far as it can, so that a client that resumes from it is not told again. */
    selection_merge_pending(log_tail, subscription);
    uint64_t next = merge_peek(&log_tail->merge);
    subscription->cursor = max_u64(subscription->cursor, next != 0 ? next - 1 : reach);
    subscription_tell(log_tail, subscription, TEXT("broker.gap"),
                      certain ? TEXT("{\"reason\":\"evicted\",\"certain\":true}")
                              : TEXT("{\"reason\":\"evicted\",\"certain\":false}"),
                      pass->out);
    pass->result->gaps_evicted++;
    return STEP_AGAIN;
}

static void tell_unknown_cursor(struct pass *pass)
{
    subscription_tell(pass->log_tail, pass->subscription, TEXT("broker.gap"),
                      TEXT("{\"reason\":\"unknown_cursor\",\"certain\":false}"), pass->out);
    pass->subscription->unknown_cursor = false;
    pass->subscription->owed_end = pass->subscription->control;
    pass->result->gaps_unknown_cursor++;
}

/* What the log knows to be evicted, beyond what is excused. `through` is 0 for nothing. */
static struct log_loss find_loss(const struct log_tail *log_tail,
                                 const struct subscription *subscription)
{
    uint64_t excused = subscription->detour ? subscription->detour->excused : 0;
    uint64_t after = max_u64(subscription->cursor, excused);
    struct log_loss all = {0};
    for (size_t i = 0; i < subscription->hold_count; i++) {
        struct log_loss loss;
        if (log_reader_loss(log_tail->reader, index_key_selector(subscription->holds[i].key), after,
                            &loss)) {
            all.certain |= loss.certain;
            all.through = max_u64(all.through, loss.through);
        }
    }
    return all;
}

static uint64_t count_survivors(struct log_tail *log_tail, const struct subscription *subscription)
{
    const struct detour *detour = subscription->detour;
    uint64_t after = detour->picked ? detour->horizon : subscription->cursor;
    uint64_t count = 0;
    selection_merge(log_tail, subscription, after);
    for (; log_tail->merge.count > 0 && merge_peek(&log_tail->merge) <= detour->excused; count++)
        merge_advance(&log_tail->merge);
    return count;
}

/* A full log evicts all the time, but seldom among one subscription's survivors. */
static bool must_recount(const struct log_tail *log_tail, const struct subscription *subscription)
{
    struct detour *detour = subscription->detour;
    if (!detour || detour->excused <= subscription->cursor)
        return false;
    if (detour->survivors == NOT_COUNTED ||
        log_tail->forgotten - detour->counted_at > LATELY_FORGOTTEN)
        return true;
    for (; detour->counted_at < log_tail->forgotten; detour->counted_at++) {
        uint64_t position = log_tail->lately_forgotten[detour->counted_at % LATELY_FORGOTTEN];
        if (position > subscription->cursor && position <= detour->excused)
            return true;
    }
    return false;
}

/* False without memory. */
static bool excuse(struct log_tail *log_tail, struct subscription *subscription, uint64_t through)
{
    if (through <= subscription->cursor)
        return true;
    struct detour *detour = subscription_detour(subscription);
    if (!detour)
        return false;
    detour->excused = through;
    detour->survivors = count_survivors(log_tail, subscription);
    detour->counted_at = log_tail->forgotten;
    return true;
}

static enum step tell_new_loss(struct pass *pass, struct log_loss loss)
{
    enum step step = gap_tell_loss(pass, loss.certain);
    if (step == STEP_AGAIN && !excuse(pass->log_tail, pass->subscription, loss.through))
        return STEP_FAILED;
    return step;
}

static enum step recount(struct pass *pass)
{
    struct subscription *subscription = pass->subscription;
    struct detour *detour = subscription->detour;
    uint64_t survivors = count_survivors(pass->log_tail, subscription);
    enum step step = STEP_DONE;
    if (detour->survivors != NOT_COUNTED && survivors < detour->survivors) {
        bool all_were_due =
            !subscription->deep && (detour->picked || detour->horizon <= subscription->cursor);
        step = gap_tell_loss(pass, all_were_due);
    }
    if (step != STEP_FULL) {
        detour->survivors = survivors;
        detour->counted_at = pass->log_tail->forgotten;
    }
    return step;
}

enum step gap_check(struct pass *pass)
{
    struct log_tail *log_tail = pass->log_tail;
    struct subscription *subscription = pass->subscription;
    if (subscription->unknown_cursor)
        tell_unknown_cursor(pass);

    struct log_loss loss = find_loss(log_tail, subscription);
    if (loss.through == 0 && !must_recount(log_tail, subscription))
        return STEP_DONE;
    uint64_t needed = loss.through != 0 ? loss.through : subscription->detour->excused;
    if (needed > log_tail->position)
        return log_tail_park(log_tail, subscription, needed) ? STEP_PARKED : STEP_FAILED;
    enum step step = gap_forget_evicted(pass);
    if (step != STEP_DONE)
        return step;
    return loss.through != 0 ? tell_new_loss(pass, loss) : recount(pass);
}
