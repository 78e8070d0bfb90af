/* Sends only the newest event of each topic, and its end: for replay=latest, and for a conflating
 * subscription that is behind. A round covers the positions from the cursor to `through`.
 *
 * The topics' rows say where their newest events are. A scan collects those positions and a heap
 * sort orders them, both in slices, so the cost follows the topics and not the history. When memory
 * is short, the heap keeps only the lowest positions, and another scan follows after those.
 *
 * A conflating subscription whose backlog is shorter than its list of topics does not scan. It
 * walks the backlog as usual, and newest_keeps leaves out what has been superseded. */
#include "worker/history/internal.h"

#include <stdlib.h>

/* The memory for all of a worker's lists. Each may hold POSITIONS_BEYOND_BUDGET even if that
 * is used up. */
#define LISTS_MAX_BYTES ((size_t)32 << 20)
#define MIN_POSITIONS 64
#define POSITIONS_BEYOND_BUDGET 1024
/* When memory is short, a list that has been unused for this long is freed, and made again later.
 */
#define IDLE_MS 1000

/* How many private events are passed in looking for the newest one that a reader may see. */
#define MAX_PRIVATE_PASSED 256

#define KEYS_PER_SCAN 256
#define SORTED_PER_UNIT 4

/* A list holds each position times two, plus one if the entry has been superseded since. */
static uint64_t position_of(uint64_t item)
{
    return item >> 1;
}

static void free_list(struct log_tail *log_tail, struct newest_events *newest)
{
    log_tail->newest_list_bytes -= newest->capacity * sizeof *newest->positions;
    list_remove(&newest->link);
    free(newest->positions);
    buffer_free(&newest->after);
    newest->positions = NULL;
    newest->count = newest->capacity = newest->next = newest->selector = 0;
    newest->listed_through = newest->through;
    newest->mode = NEWEST_SCAN;
}

void newest_begin(struct log_tail *log_tail, struct newest_events *newest, uint64_t through,
                  enum newest_mode mode)
{
    newest->through = through;
    free_list(log_tail, newest);
    newest->mode = mode;
    newest->ends_only = false;
}

static void note_use(struct log_tail *log_tail, struct newest_events *newest)
{
    newest->used_ms = log_tail->now_ms;
    list_remove(&newest->link);
    if (newest->capacity > POSITIONS_BEYOND_BUDGET)
        list_append(&log_tail->newest_lists, &newest->link);
}

/* Returns false if the list may not grow, or memory runs out. */
static bool grow(struct log_tail *log_tail, struct newest_events *newest)
{
    size_t capacity = max_u64(2 * newest->capacity, MIN_POSITIONS);
    size_t more_bytes = (capacity - newest->capacity) * sizeof *newest->positions;
    while (capacity > POSITIONS_BEYOND_BUDGET &&
           log_tail->newest_list_bytes + more_bytes > LISTS_MAX_BYTES) {
        struct list *node = log_tail->newest_lists.next;
        if (list_is_empty(node))
            return false;
        struct newest_events *oldest = container_of(node, struct newest_events, link);
        if (oldest->used_ms + IDLE_MS > log_tail->now_ms)
            return false;
        free_list(log_tail, oldest);
    }
    uint64_t *positions = realloc(newest->positions, capacity * sizeof *positions);
    if (!positions)
        return false;
    log_tail->newest_list_bytes += more_bytes;
    newest->positions = positions;
    newest->capacity = capacity;
    note_use(log_tail, newest);
    return true;
}

/* Puts `item` in place of the highest item of a max-heap. */
static void replace_top(uint64_t *heap, size_t count, uint64_t item)
{
    size_t slot = 0;
    for (size_t child = 1; child < count; child = 2 * slot + 1) {
        child += child + 1 < count && heap[child + 1] > heap[child];
        if (item >= heap[child])
            break;
        heap[slot] = heap[child];
        slot = child;
    }
    heap[slot] = item;
}

static enum step collect(struct batch_builder *builder, uint64_t position, bool is_superseded)
{
    struct newest_events *newest = &builder->subscription->catch_up->newest;
    uint64_t item = position << 1 | is_superseded;
    if (position <= builder->subscription->cursor || position > newest->listed_through)
        return STEP_DONE;
    if (newest->count < newest->capacity || grow(builder->log_tail, newest)) {
        size_t slot = newest->count++;
        for (; slot > 0 && newest->positions[(slot - 1) / 2] < item; slot = (slot - 1) / 2)
            newest->positions[slot] = newest->positions[(slot - 1) / 2];
        newest->positions[slot] = item;
        return STEP_DONE;
    }
    if (newest->count == 0)
        return STEP_FAILED;
    if (item < newest->positions[0])
        replace_top(newest->positions, newest->count, item);
    newest->listed_through = position_of(newest->positions[0]);
    return STEP_DONE;
}

static bool newest_was_evicted(const struct topic_row *row)
{
    return row->evicted > 0 && row->last_event <= row->evicted &&
           (row->events == 0 || row->last_event == row->evicted);
}

/* The topic has had events since the round began. Find the one that was its newest then. */
static enum step collect_superseded(struct batch_builder *builder, struct text topic,
                                    const struct topic_row *row)
{
    const struct subscription *subscription = builder->subscription;
    uint64_t after = max_u64(subscription->cursor, row->deleted);
    uint64_t position = 0;
    struct position_page page = {&position, .capacity = 1,
                                 .resume = subscription->catch_up->newest.through};
    while (page.count == 0 && !page.done && after < page.resume) {
        enum step step = batch_lookup(
            builder, 1,
            topic_reader_backwards(builder->log_tail->topics, topic, after, page.resume, &page));
        if (step != STEP_DONE)
            return step;
    }
    return page.count > 0 ? collect(builder, position, true) : STEP_DONE;
}

static bool may_hide_events(const struct batch_builder *builder, const struct topic_row *row)
{
    return (row->flags & TOPIC_HAS_PRIVATE) && builder->subscription->grants_kind != GRANTS_ALL;
}

/* An event that the reader may not see does not supersede one that it may. */
static enum step collect_newest_visible(struct batch_builder *builder, struct text topic,
                                        const struct topic_row *row)
{
    struct catch_up *catch_up = builder->subscription->catch_up;
    const struct selection only_topic = {builder->log_tail->log, builder->log_tail->topics, &topic,
                                         .count = 1,
                                         .grants = subscription_grants(builder->subscription)};
    uint64_t after = max_u64(builder->subscription->cursor, max_u64(row->deleted, row->evicted));
    uint64_t positions[16];
    struct position_page page = {positions, .capacity = COUNT_OF(positions),
                                 .resume = catch_up->newest.through};
    for (size_t passed = 0; !page.done && after < page.resume; passed += page.count) {
        /* The event may lie further back, and the reader must not miss it in silence. */
        if (passed >= MAX_PRIVATE_PASSED) {
            catch_up->is_incomplete = true;
            return gap_note(builder, GAP_MAYBE_EVICTED, 0);
        }
        enum step step =
            batch_lookup(builder, 1, selection_backwards(&only_topic, after, page.resume, &page));
        if (step != STEP_DONE)
            return step;
        for (size_t i = 0; i < page.count; i++) {
            struct log_entry entry;
            struct text name;
            enum selected selected = selection_read(&only_topic, positions[i], &entry, &name);
            batch_charge(builder, 1);
            if (selected == SELECTED_RETRY)
                return STEP_WAIT_FOR_DISK;
            if (selected != SELECTED_NONE && (selected > SELECTED_NONE || !entry.is_end))
                return collect(builder, positions[i], row->last_event > catch_up->newest.through);
        }
    }
    catch_up->is_incomplete |= row->evicted > builder->subscription->cursor;
    return STEP_DONE;
}

static enum step note_deletion(struct batch_builder *builder, const struct topic_row *row)
{
    const struct subscription *subscription = builder->subscription;
    const struct catch_up *catch_up = subscription->catch_up;
    if (row->deleted == 0 || (catch_up->is_replay && row->deleted <= catch_up->start))
        return STEP_DONE;
    if (subscription->reports_deletions)
        return collect(builder, row->deleted, true);
    return row->erased > subscription->cursor ? gap_note_erased_topic(builder, row) : STEP_DONE;
}

static enum step examine_topic(struct batch_builder *builder, struct text topic,
                               const struct topic_row *row)
{
    struct subscription *subscription = builder->subscription;
    struct catch_up *catch_up = subscription->catch_up;
    bool was_evicted = newest_was_evicted(row);
    catch_up->is_incomplete |= was_evicted;
    if (catch_up->stage == STAGE_COMPLETE)
        return STEP_DONE;
    enum step step = collect(builder, row->end, false);
    if (step != STEP_DONE || catch_up->newest.ends_only)
        return step;
    step = note_deletion(builder, row);
    if (step != STEP_DONE)
        return step;
    if (may_hide_events(builder, row) && !was_evicted)
        return collect_newest_visible(builder, topic, row);
    if (row->last_event > catch_up->newest.through)
        return collect_superseded(builder, topic, row);
    if (!was_evicted)
        return collect(builder, row->last_event, false);
    uint64_t needs_no_gap = max_u64(max_u64(subscription->cursor, catch_up->gap.covered),
                                    catch_up->gap.ignored.evicted);
    return row->last_event > needs_no_gap ? gap_note(builder, GAP_EVICTED, row->last_event)
                                          : STEP_DONE;
}

struct scan {
    struct batch_builder *builder;
    enum step step;
};

static bool visit_topic(void *context, struct text topic, const struct topic_row *row)
{
    struct scan *scan = context;
    scan->step = examine_topic(scan->builder, topic, row);
    return scan->step == STEP_DONE;
}

/* A slice that fails is repeated whole. A position that is then listed twice is sent once. */
static enum step scan_wildcard(struct batch_builder *builder, struct text selector, bool *done)
{
    struct newest_events *newest = &builder->subscription->catch_up->newest;
    struct buffer *after = &builder->log_tail->scan_after;
    buffer_clear(after);
    buffer_append_text(after, buffer_text(&newest->after));
    if (after->failed)
        return STEP_FAILED;
    struct scan scan = {builder, STEP_DONE};
    struct text prefix = {selector.bytes, selector.length - 1};
    enum step step = batch_lookup(builder, KEYS_PER_SCAN,
                                  topic_reader_scan(builder->log_tail->topics, prefix, after,
                                                    KEYS_PER_SCAN, visit_topic, &scan, done));
    if (step != STEP_DONE || scan.step != STEP_DONE)
        return step != STEP_DONE ? step : scan.step;
    buffer_clear(&newest->after);
    if (!*done)
        buffer_append_text(&newest->after, buffer_text(after));
    return after->failed || newest->after.failed ? STEP_FAILED : STEP_DONE;
}

static enum step scan_topics(struct batch_builder *builder)
{
    struct newest_events *newest = &builder->subscription->catch_up->newest;
    subscription_select(builder, true);
    while (newest->selector < builder->selection.count) {
        if (batch_is_out_of_work(builder))
            return STEP_FULL;
        struct text selector = builder->selection.selectors[newest->selector];
        bool done = true;
        struct topic_row row;
        enum step step;
        if (selector_is_wildcard(selector))
            step = scan_wildcard(builder, selector, &done);
        else if ((step = batch_read_row(builder, selector, &row)) == STEP_DONE)
            step = examine_topic(builder, selector, &row);
        if (step != STEP_DONE)
            return step;
        newest->selector += done;
    }
    newest->selector = 0;
    return STEP_DONE;
}

enum step newest_check_complete(struct batch_builder *builder)
{
    return scan_topics(builder);
}

static enum step sort_list(struct batch_builder *builder, struct newest_events *newest)
{
    while (newest->next > 1) {
        if (batch_is_out_of_work(builder))
            return STEP_FULL;
        batch_charge(builder, 1);
        for (int i = 0; i < SORTED_PER_UNIT && newest->next > 1; i++) {
            uint64_t last = newest->positions[--newest->next];
            newest->positions[newest->next] = newest->positions[0];
            replace_top(newest->positions, newest->next, last);
        }
    }
    newest->next = 0;
    newest->mode = NEWEST_LIST;
    return STEP_DONE;
}

enum step newest_prepare(struct batch_builder *builder)
{
    struct subscription *subscription = builder->subscription;
    struct newest_events *newest = &subscription->catch_up->newest;
    if (newest->mode == NEWEST_LIST && subscription->cursor >= newest->listed_through)
        free_list(builder->log_tail, newest);
    note_use(builder->log_tail, newest);
    if (newest->mode == NEWEST_SCAN) {
        enum step step = scan_topics(builder);
        if (step != STEP_DONE)
            return step;
        newest->mode = NEWEST_SORT;
        newest->next = newest->count;
    }
    return newest->mode == NEWEST_SORT ? sort_list(builder, newest) : STEP_DONE;
}

void newest_page(struct batch_builder *builder, uint64_t until, struct position_page *page)
{
    struct newest_events *newest = &builder->subscription->catch_up->newest;
    uint64_t previous = builder->subscription->cursor;
    while (newest->next < newest->count && position_of(newest->positions[newest->next]) <= previous)
        newest->next++;
    page->count = 0;
    page->resume = min_u64(until, newest->listed_through);
    for (size_t i = newest->next; i < newest->count; i++) {
        uint64_t position = position_of(newest->positions[i]);
        if (position > page->resume)
            break;
        if (position == previous)
            continue;
        if (page->count == page->capacity) {
            page->resume = previous;
            break;
        }
        page->positions[page->count++] =
            position | (newest->positions[i] & 1 ? POSITION_SUPERSEDED : 0);
        previous = position;
    }
    page->done = page->resume == until;
    batch_charge(builder, 1);
}

enum step newest_begin_conflating(struct batch_builder *builder)
{
    struct log_tail *log_tail = builder->log_tail;
    struct subscription *subscription = builder->subscription;
    uint64_t topics = 0;
    for (size_t i = 0; i < builder->selection.count; i++) {
        struct topic_row row;
        enum step step = batch_read_row(builder, builder->selection.selectors[i], &row);
        if (step != STEP_DONE)
            return step;
        topics += max_u64(row.topics, 1);
    }
    struct catch_up *catch_up = subscription_begin_catch_up(subscription);
    if (!catch_up)
        return STEP_FAILED;
    bool backlog_is_short = log_tail->position - subscription->cursor <= topics + KEYS_PER_SCAN;
    newest_begin(log_tail, &catch_up->newest, log_tail->position,
                 backlog_is_short ? NEWEST_FILTER : NEWEST_SCAN);
    return STEP_DONE;
}

static enum step is_newest_of(struct batch_builder *builder, struct text topic, uint64_t position,
                              bool *is_newest)
{
    uint64_t through = builder->subscription->catch_up->newest.through;
    struct topic_row row;
    enum step step = batch_read_row(builder, topic, &row);
    if (step != STEP_DONE)
        return step;
    /* Reading the later entries here would invalidate this one, so it is simply kept. */
    *is_newest = row.last_event == position || may_hide_events(builder, &row);
    if (*is_newest || row.last_event <= through || row.deleted > position)
        return STEP_DONE;
    uint64_t next;
    struct position_page page = {&next, .capacity = 1};
    step = batch_lookup(
        builder, 1,
        topic_reader_forwards(builder->log_tail->topics, topic, position, through, &page));
    *is_newest = page.count == 0;
    return step;
}

enum step newest_keeps(struct batch_builder *builder, const struct log_entry *entry, bool *keeps)
{
    enum step step = STEP_DONE;
    *keeps = entry->is_end;
    struct text topic;
    for (struct text rest = entry->topics;
         step == STEP_DONE && !*keeps && text_split(&rest, '\n', &topic);) {
        if (selection_covers(&builder->selection, topic))
            step = is_newest_of(builder, topic, entry->position, keeps);
    }
    return step;
}
