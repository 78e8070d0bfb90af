/* Deletions, max_events and the tenants' evictions. Each hides a topic's entries by raising its
 * first readable position.
 *
 * A hidden entry still counts against its budget until it is released. The topic's `released`
 * position follows `first_readable` entry by entry, and the log is told when the last of an entry's
 * topics passes it. So each entry is released exactly once, in whatever order its topics go.
 *
 * What is too much for the commit itself becomes a job. A job visits the topics of some selectors
 * and brings each up to date. A visit can be repeated, so after a restart a job starts again. */
#include "broker/topics/table_internal.h"

#include <stdlib.h>

/* In units of about one lookup in the index or the log. */
#define WORK_PER_SLICE 512
#define WORK_PER_EVENT 8
#define TOPICS_PER_SCAN 64
#define JOBS_MAX_BYTES (4u << 20)

struct hiding_job {
    struct list link, wildcard_link;
    uint64_t deletion; /* the record's position; 0 if the job only applies max_events */
    uint64_t deleted_topics;
    bool has_wildcard;
    size_t length;
    char selectors[]; /* joined by LF */
};

void hiding_init(struct hiding *hiding)
{
    list_init(&hiding->jobs);
    list_init(&hiding->wildcard_jobs);
}

static void remove_job(struct hiding *hiding, struct hiding_job *job)
{
    list_remove(&job->link);
    if (job->has_wildcard)
        list_remove(&job->wildcard_link);
    hiding->bytes -= sizeof *job + job->length;
    hiding->selector_offset = 0;
    buffer_free(&hiding->last_topic);
    free(job);
}

void hiding_clear(struct hiding *hiding)
{
    list_for_each (link, &hiding->jobs)
        remove_job(hiding, container_of(link, struct hiding_job, link));
}

static struct hiding_job *add_job(struct topic_table *table, uint64_t deletion,
                                  struct text selectors)
{
    struct hiding_job *job = malloc(sizeof *job + selectors.length);
    if (!job) {
        table_break(table, "out of memory");
        return NULL;
    }
    *job = (struct hiding_job){.deletion = deletion, .length = selectors.length};
    text_copy(job->selectors, selectors);
    list_append(&table->hiding.jobs, &job->link);
    table->hiding.bytes += sizeof *job + job->length;
    for (struct text selector; deletion > 0 && text_split(&selectors, '\n', &selector);)
        job->has_wildcard = job->has_wildcard || selector_is_wildcard(selector);
    if (job->has_wildcard) {
        list_append(&table->hiding.wildcard_jobs, &job->wildcard_link);
        table->summary->deletions_pending = true;
    }
    table_wake(table);
    return job;
}

void hiding_encode(const struct hiding *hiding, struct buffer *out)
{
    for (const struct list *link = hiding->jobs.next; link != &hiding->jobs; link = link->next) {
        const struct hiding_job *job = container_of(link, struct hiding_job, link);
        binary_put_text(out, (struct text){job->selectors, job->length});
        binary_put_u64(out, job->deletion);
    }
    binary_put_text(out, TEXT_ABSENT);
}

static bool are_selectors(struct text selectors)
{
    for (struct text selector; text_split(&selectors, '\n', &selector);)
        if (selector_error(selector))
            return false;
    return true;
}

bool hiding_decode(struct topic_table *table, struct binary_reader *reader)
{
    for (struct text selectors; (selectors = binary_get_text(reader)).length > 0;)
        if (!are_selectors(selectors) || !add_job(table, binary_get_u64(reader), selectors))
            return false;
    return true;
}

bool hiding_is_full(const struct hiding *hiding)
{
    return hiding->bytes >= JOBS_MAX_BYTES;
}

uint64_t hiding_done_through(const struct topic_table *table)
{
    const struct list *jobs = &table->hiding.jobs;
    for (const struct list *link = jobs->next; link != jobs; link = link->next) {
        const struct hiding_job *job = container_of(link, struct hiding_job, link);
        if (job->deletion > 0)
            return job->deletion - 1;
    }
    return table->log_shared->committed;
}

/* Releasing entries. */

/* The topic has just stopped holding the entry. */
static void release_unless_held(struct topic_table *table, const struct topic *topic,
                                const struct log_entry *entry, size_t *budget)
{
    struct text name;
    for (struct text rest = entry->topics; text_split(&rest, '\n', &name);) {
        struct topic other;
        if (text_equals(name, topic->key.text))
            continue;
        spend(budget, 1);
        if (!topic_load_stored(table, name, &other) ||
            topic_row_holds(&other.row, entry->position, entry->past_eviction))
            return;
    }
    if (table->state != TABLE_REBUILDING ||
        table->rebuild.position > table->rebuild.released_through)
        log_writer_release(table->log, entry->record);
}

/* Hides the topic's next entry if it is still readable, and releases it. Returns false if the log
 * cannot be read just now. */
static bool pass_entry(struct topic_table *table, struct topic *topic, uint64_t position,
                       size_t *budget)
{
    struct topic_row *row = &topic->row;
    struct log_entry entry;
    enum log_step step = log_writer_read(table->log, position, &entry);
    if (step == LOG_RETRY)
        return false;
    entry.past_eviction = step == LOG_ENTRY && entry.past_eviction && !table->is_starting_empty;
    bool is_held = step == LOG_ENTRY && !entry.is_deletion &&
                   topic_row_holds(row, position, entry.past_eviction);
    if (position >= row->first_readable) {
        if (step == LOG_DAMAGED || (is_held && !entry.is_end)) {
            row_uncount_event(row, is_held ? entry.record->length : 0);
            row->trimmed = position;
        }
        row->first_readable = position + 1;
    }
    row->released = position;
    row->kept_event = row->kept_event == position ? 0 : row->kept_event;
    row->kept_end = row->kept_end == position ? 0 : row->kept_end;
    if (is_held)
        release_unless_held(table, topic, &entry, budget);
    spend(budget, 1 + (is_held ? entry.record->length / 4096 : 0));
    return true;
}

/* 0 if there is no limit. */
static uint64_t max_events_of(const struct topic_table *table, struct text topic)
{
    for (size_t i = 0; i < table->config->history.class_count; i++) {
        const struct config_class *class = &table->config->history.classes[i];
        if (config_texts_cover(class->topics, topic))
            return class->max_events;
    }
    return 0;
}

static bool has_unreleased(const struct topic_row *row)
{
    return row->released + 1 < row->first_readable;
}

/* Releases what is hidden, and then applies max_events. Returns true once both are done. */
static bool release_and_trim(struct topic_table *table, struct topic *topic, size_t *budget)
{
    struct topic_row *row = &topic->row;
    uint64_t max_events =
        row->events > 1 && row->settings == 0 ? max_events_of(table, topic->key.text) : 0;
    while (has_unreleased(row) || (max_events > 0 && row->events > max_events)) {
        bool is_releasing = has_unreleased(row);
        uint64_t through = (is_releasing ? row->first_readable : row->last_event) - 1;
        uint64_t positions[32];
        struct position_page page = {
            .positions = positions,
            .capacity =
                min_u64(COUNT_OF(positions), is_releasing ? *budget : row->events - max_events),
        };
        if (*budget == 0 ||
            !table_check(table, index_reader_walk(table->index, &topic->key, row->released, through,
                                                  false, &page)))
            return false;
        spend(budget, 1);
        for (size_t i = 0; i < page.count; i++)
            if (!pass_entry(table, topic, positions[i], budget)) {
                *budget = 0;
                return false;
            }
        row->released = page.resume;
        row->first_readable = max_u64(row->first_readable, row->released + 1);
        /* Only the newest event is left, so any others that the row counts were lost to damage. */
        if (page.done && !is_releasing) {
            row->events = 1;
            row->bytes = row->last_event_bytes;
        }
    }
    row->kept_event = row->kept_event <= row->released ? 0 : row->kept_event;
    row->kept_end = row->kept_end <= row->released ? 0 : row->kept_end;
    return true;
}

/* A kept entry that is no longer the topic's newest event, or its end, is evicted at once. */
static void evict_replaced(struct topic_table *table, struct topic *topic, uint64_t *kept)
{
    struct topic_row *row = &topic->row;
    uint64_t position = *kept;
    if (position == 0 || position < row->first_readable)
        return;
    struct log_entry entry;
    bool is_read = log_writer_read(table->log, position, &entry) == LOG_ENTRY;
    if (kept == &row->kept_event)
        row_uncount_event(row, topic->stored.last_event_bytes);
    row->evicted = max_u64(row->evicted, position);
    *kept = 0;
    if (is_read)
        release_unless_held(table, topic, &entry, &(size_t){0});
}

void hiding_after_event(struct topic_table *table, struct topic *topic)
{
    /* If entries were waiting to be released already, a job for them exists. */
    size_t budget = WORK_PER_EVENT;
    bool has_job = has_unreleased(&topic->row);
    if (!release_and_trim(table, topic, &budget) && !has_job && !hiding_is_full(&table->hiding))
        add_job(table, 0, topic->key.text);
    evict_replaced(table, topic, &topic->row.kept_event);
    evict_replaced(table, topic, &topic->row.kept_end);
}

/* Evicting for a tenant. */

/* Sets *is_kept if the entry's class keeps everything. Returns false if the log cannot be read just
 * now. */
static bool check_keeps_all(struct topic_table *table, uint64_t position, bool *is_kept)
{
    struct log_entry entry;
    enum log_step step = log_writer_read(table->log, position, &entry);
    *is_kept = step == LOG_ENTRY && !entry.is_deletion &&
               log_writer_limits(table->log, entry.record->list_index).keep == KEEP_ALL;
    return step != LOG_RETRY;
}

/* Unlike a trimmed event, an evicted one is a gap for a replay too. */
static bool evict_entry(struct topic_table *table, struct topic *topic, uint64_t position,
                        size_t *budget)
{
    struct topic_row *row = &topic->row;
    uint64_t trimmed = row->trimmed;
    summary_raise(&table->summary->hidden, position);
    if (!pass_entry(table, topic, position, budget))
        return false;
    row->trimmed = trimmed;
    row->tenant_eviction = ++table->summary->tenant_evictions;
    row_note_evicted(row, position);
    return true;
}

bool hiding_evict_through(struct topic_table *table, struct topic *topic, uint64_t position,
                          size_t *budget)
{
    struct topic_row *row = &topic->row;
    if (!release_and_trim(table, topic, budget))
        return false;
    while (row->first_readable <= position) {
        uint64_t positions[16];
        struct position_page page = {.positions = positions, .capacity = COUNT_OF(positions)};
        uint64_t after =
            max_u64(max_u64(row->released, row->created - 1), table->summary->all_gone_through);
        if (*budget == 0 || !table_check(table, index_reader_walk(table->index, &topic->key, after,
                                                                  position, false, &page)))
            return false;
        spend(budget, 1);
        for (size_t i = 0; i < page.count; i++) {
            bool is_kept = false;
            if (positions[i] < position && !check_keeps_all(table, positions[i], &is_kept))
                return false;
            if (is_kept)
                return true;
            if (!evict_entry(table, topic, positions[i], budget))
                return false;
        }
        row->released = page.done ? position : page.resume;
        row->first_readable = row->released + 1;
    }
    return true;
}

/* Deleting. */

static void delete_topic(struct hiding_job *job, struct topic *topic, uint64_t position)
{
    struct topic_row *row = &topic->row;
    /* A topic whose events were all evicted still exists until it is forgotten. */
    if (job && (row->created > 0 || topic_row_in_use(row)))
        job->deleted_topics++;
    /* A topic that was forgotten may have left positions that were released long ago. */
    if (!has_unreleased(row))
        row->released = max_u64(row->released, (row->created ? row->created : position) - 1);
    topic_row_delete(row, position);
    row->empty_ms = 0;
}

void hiding_delete_covered(struct topic_table *table, struct topic *topic, uint64_t position)
{
    struct hiding_job *found = NULL;
    list_for_each (link, &table->hiding.wildcard_jobs) {
        struct hiding_job *job = container_of(link, struct hiding_job, wildcard_link);
        if (job->deletion >= position) {
            found = job->deletion == position ? job : NULL;
            break;
        }
    }
    delete_topic(found, topic, position);
}

void hiding_apply_deletion(struct topic_table *table, const struct record *record)
{
    struct hiding_job *job = add_job(table, record->position, record->topics);
    if (!job)
        return;
    summary_raise(&table->summary->hidden, record->position);
    summary_raise(&table->summary->deleted, record->position);
    struct text selector;
    for (struct text rest = record->topics; text_split(&rest, '\n', &selector);) {
        struct topic topic;
        if (selector_error(selector))
            continue;
        if (selector_is_wildcard(selector)) {
            wildcard_delete(table, selector, record->position);
            table_list_record(table, NULL, selector, record);
        } else if (topic_load(table, selector, &topic)) {
            delete_topic(job, &topic, record->position);
            topic_store(table, &topic);
            table_list_record(table, &topic.key, selector, record);
        }
    }
}

/* Jobs. */

/* Eviction does not report a damaged record, so a row may count entries that are long gone. */
static void drop_lost_entries(const struct topic_table *table, struct topic_row *row)
{
    uint64_t gone_through = table->summary->all_gone_through;
    if (row->events > 0 && row->last_event <= gone_through) {
        row->evicted = max_u64(row->evicted, row->last_event);
        row->events = row->bytes = row->last_event_bytes = row->kept_event = 0;
    }
    if (row->end > 0 && row->end <= gone_through)
        row->end = row->end_bytes = row->kept_end = 0;
}

/* Returns true once the topic is up to date. */
static bool visit(struct topic_table *table, struct hiding_job *job, struct text name,
                  size_t *budget)
{
    struct topic topic;
    if (!topic_load_stored(table, name, &topic))
        return false;
    spend(budget, 2);
    if (topic.row.created > 0 && topic.row.created < job->deletion)
        delete_topic(job, &topic, job->deletion);
    drop_lost_entries(table, &topic.row);
    bool is_done = release_and_trim(table, &topic, budget);
    topic_store(table, &topic);
    table->unsaved_work++;
    table_make_room(table);
    return is_done;
}

/* Visits the topics of one scan. Returns true if they were the wildcard's last. */
static bool visit_some(struct topic_table *table, struct hiding_job *job, struct text wildcard,
                       size_t *budget)
{
    struct buffer *last = &table->hiding.last_topic;
    struct buffer batch = {0};
    bool is_done = false;
    bool goes_on = table_scan(table, (struct text){wildcard.bytes, wildcard.length - 1}, last,
                              TOPICS_PER_SCAN, &batch, &is_done);
    spend(budget, goes_on ? TOPICS_PER_SCAN / 4 : SIZE_MAX);
    for (struct binary_reader items = {.rest = buffer_text(&batch)};
         goes_on && items.rest.length > 0;) {
        struct text name = binary_get_text(&items);
        goes_on = binary_get_text(&items).length == 0 || visit(table, job, name, budget);
        if (goes_on)
            last->length = text_copy(last->bytes, name).length;
    }
    buffer_free(&batch);
    return goes_on && is_done;
}

static bool run_job(struct topic_table *table, struct hiding_job *job, size_t *budget)
{
    struct hiding *hiding = &table->hiding;
    while (hiding->selector_offset < job->length) {
        if (*budget == 0 || !table_is_working(table))
            return false;
        struct text rest =
            text_skip((struct text){job->selectors, job->length}, hiding->selector_offset);
        struct text selector;
        text_split(&rest, '\n', &selector);
        if (selector_error(selector) ||
            (selector_is_wildcard(selector) ? visit_some(table, job, selector, budget)
                                            : visit(table, job, selector, budget))) {
            hiding->selector_offset += selector.length + 1;
            buffer_clear(&hiding->last_topic);
        }
    }
    return true;
}

bool hiding_work(struct topic_table *table)
{
    struct hiding *hiding = &table->hiding;
    size_t budget = WORK_PER_SLICE;
    while (!list_is_empty(&hiding->jobs)) {
        struct hiding_job *job = container_of(hiding->jobs.next, struct hiding_job, link);
        if (!run_job(table, job, &budget))
            return table_is_working(table);
        uint64_t deletion = job->deletion, topics = job->deleted_topics;
        remove_job(hiding, job);
        table->summary->deletions_pending = !list_is_empty(&hiding->wildcard_jobs);
        if (deletion > 0 && table->listener.deleted)
            table->listener.deleted(table->listener.context, deletion, topics);
    }
    return false;
}

void hiding_check_all(struct topic_table *table)
{
    add_job(table, 0, TEXT("*"));
}
