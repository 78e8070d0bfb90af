/* The log has no index of times, so the search relies on times rising with positions. After the
 * wall clock was set back, it finds one of the places at which the log passes the time. */
#include "admin/history/walk.h"

enum walk_result walk_peek(struct walk *walk, const struct selection *selection, uint64_t *position)
{
    if (walk->taken < walk->count) {
        *position = walk->positions[walk->taken];
        return WALK_FOUND;
    }
    if (walk->after >= walk->through)
        return WALK_END;
    struct position_page page = {walk->positions, .capacity = WALK_PAGE_POSITIONS};
    if ((walk->is_backwards ? selection_backwards : selection_forwards)(
            selection, walk->after, walk->through, &page) != INDEX_OK)
        return WALK_RETRY;
    walk->count = page.count;
    walk->taken = 0;
    if (page.done)
        walk->after = walk->through;
    else
        *(walk->is_backwards ? &walk->through : &walk->after) = page.resume;
    return WALK_AGAIN;
}

enum walk_result time_search_step(struct time_search *search, const struct selection *readers)
{
    if (search->low >= search->high)
        return WALK_END;
    if (!search->is_probing) {
        search->middle = search->low + (search->high - search->low) / 2;
        search->probe = (struct walk){.after = search->middle, .through = search->high};
        search->is_probing = true;
    }
    const struct selection everything = {readers->log, readers->topics, &TEXT("*"), .count = 1};
    uint64_t position = 0;
    enum walk_result result = walk_peek(&search->probe, &everything, &position);
    if (result == WALK_AGAIN || result == WALK_RETRY)
        return result;

    struct log_entry entry;
    enum log_step step =
        result == WALK_FOUND ? log_reader_read(readers->log, position, &entry) : LOG_END;
    if (step == LOG_RETRY)
        return WALK_RETRY;
    if (step == LOG_SKIPPED || step == LOG_DAMAGED) {
        search->probe.taken++;
        return WALK_AGAIN;
    }
    if (step == LOG_ENTRY && entry.time_us < search->time_us)
        search->low = position;
    else
        search->high = search->middle;
    search->is_probing = false;
    return WALK_AGAIN;
}
