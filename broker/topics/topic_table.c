/* Opens and saves the topic table, and runs its background work in slices between turns of the
 * loop. table_internal.h lists the other files. */
#include "broker/topics/table_internal.h"

#include "base/os/degradation.h"
#include "base/os/logging.h"
#include "base/os/loop.h"
#include "broker/log/point.h"
#include "shm/region.h"

#include <stdlib.h>

#define MEMTABLE_FLUSH_BYTES (5u << 20)
#define CACHE_BYTES (6u << 20)
#define COMPACTION_CACHE_BYTES (1u << 20)

/* The index is saved after this much work, which bounds the time of a start after a crash. A unit
 * is one record that was committed or evicted, or 256 of its bytes. */
#define WORK_PER_SAVE 200000
#define BYTES_PER_WORK 256
/* Less work than that is saved after this long. */
#define SAVE_INTERVAL_MS 30000
#define SAVE_RETRY_MS 1000
/* A stop cancels the merges. If they began again at once, they would compete with the start for the
 * processor, and for longer the larger the index is. */
#define MERGE_DELAY_AT_START_MS 500

void table_wake(struct topic_table *table)
{
    event_active(table->timer, EV_TIMEOUT, 0);
}

void table_make_room(struct topic_table *table)
{
    if (index_writer_backlog(table->writer) == 0)
        return;
    if (table->state == TABLE_RECOVERING)
        index_writer_catch_up(table->writer);
    else
        index_writer_make_room(table->writer);
}

void table_note_work(struct topic_table *table, const struct record *record)
{
    bool was_due = table->unsaved_work >= WORK_PER_SAVE;
    table->unsaved_work += 1 + record->length / BYTES_PER_WORK;
    if (!was_due && table->unsaved_work >= WORK_PER_SAVE)
        table_wake(table);
    table_make_room(table);
}

uint64_t table_steady_ms(struct topic_table *table)
{
    int64_t step_ms = clock_step_check(&table->clock);
    if (step_ms != 0) {
        table->totals.clock_skew_ms += (uint64_t)step_ms;
        table->is_point_wanted = true;
    }
    return clock_wall_ms() - table->totals.clock_skew_ms;
}

uint64_t table_steady_time_of(struct topic_table *table, uint64_t wall_ms)
{
    uint64_t now_ms = table_steady_ms(table);
    return clock_since(now_ms, clock_since(now_ms + table->totals.clock_skew_ms, wall_ms));
}

/* Saving. The summary and the totals are stored as arrays of 64-bit numbers, each with its length,
 * so a later release can add fields at the end of either. */

#define SUMMARY_WORDS (sizeof(struct index_summary) / sizeof(uint64_t))
#define TOTALS_WORDS (sizeof(struct table_totals) / sizeof(uint64_t))

static void put_words(struct buffer *out, const void *words, size_t count)
{
    binary_put_u32(out, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        memcpy(&word, (const char *)words + i * sizeof word, sizeof word);
        binary_put_u64(out, word);
    }
}

static void get_words(struct binary_reader *reader, void *words, size_t count)
{
    for (size_t i = 0, stored = binary_get_u32(reader); i < stored && !reader->failed; i++) {
        uint64_t word = binary_get_u64(reader);
        if (i < count)
            memcpy((char *)words + i * sizeof word, &word, sizeof word);
    }
}

static bool on_begin_save(void *context, struct buffer *state)
{
    struct topic_table *table = context;
    if (table->state != TABLE_READY || !(table->point = log_point_new(table->log)))
        return false;
    table->is_point_wanted = false;
    table->unsaved_work = 0;
    table->saved_tenant_evictions = table->summary->tenant_evictions;
    binary_put_text(state, log_point_bytes(table->point));
    put_words(state, table->summary, SUMMARY_WORDS);
    put_words(state, &table->totals, TOTALS_WORDS);
    binary_put_text(state, buffer_text(&table->timers.cursor));
    hiding_encode(&table->hiding, state);
    return true;
}

static int on_sync(void *context)
{
    return log_point_sync(((struct topic_table *)context)->point);
}

static void on_end_save(void *context, int errnum)
{
    struct topic_table *table = context;
    struct log_point *point = table->point;
    table->point = NULL;
    table->last_save_ms = clock_monotonic_ms();
    table->is_saved = table->is_saved || !errnum;
    table->has_save_failed = errnum != 0;
    if (errnum)
        degradation_report(DEGRADED_INDEX_NOT_SAVED, "%s", strerror(errnum));
    else
        degradation_clear(DEGRADED_INDEX_NOT_SAVED);
    log_point_finish(table->log, point, !errnum);
}

static bool is_save_due(const struct topic_table *table)
{
    uint64_t age_ms = clock_monotonic_ms() - table->last_save_ms;
    return table->is_point_wanted || table->unsaved_work >= WORK_PER_SAVE ||
           (table->has_save_failed && age_ms >= SAVE_RETRY_MS) ||
           (age_ms >= SAVE_INTERVAL_MS && index_writer_is_dirty(table->writer));
}

void topic_table_finish_deletions(struct topic_table *table, uint64_t timeout_ms)
{
    uint64_t end_ms = clock_monotonic_ms() + timeout_ms;
    while (table->state == TABLE_READY && hiding_work(table) && clock_monotonic_ms() < end_ms)
        continue;
}

int topic_table_save(struct topic_table *table)
{
    if (table->state == TABLE_READY)
        return index_writer_save_now(table->writer);
    index_writer_clear(table->writer);
    return 0;
}

void topic_table_begin_save(struct topic_table *table)
{
    table->is_point_wanted = true;
    table_wake(table);
}

bool topic_table_is_saving(const struct topic_table *table)
{
    return table->is_point_wanted || table->point;
}

bool topic_table_can_be_replayed(const struct topic_table *table)
{
    /* No record says which entries were evicted for a tenant. */
    return table->state == TABLE_READY && table->is_saved && !table->has_save_failed &&
           !topic_table_is_saving(table) &&
           table->summary->tenant_evictions == table->saved_tenant_evictions;
}

bool topic_table_is_saved(const struct topic_table *table)
{
    return table->is_saved;
}

/* Background work. */

static void on_wake(void *context)
{
    table_wake(context);
}

static void on_damaged(void *context)
{
    topic_table_report_damage(context);
}

void topic_table_report_damage(struct topic_table *table)
{
    /* During a rebuild, the report is about files that have already been removed. */
    if (table->state != TABLE_REBUILDING)
        table_check(table, INDEX_DAMAGED);
}

/* Returns the milliseconds until there is more to do. */
static uint64_t do_work(struct topic_table *table)
{
    bool found_damage = index_reader_take_damage(table->index);
    if (atomic_exchange(&table->compaction_found_damage, false) || found_damage)
        topic_table_report_damage(table);
    if (table->state != TABLE_READY)
        return rebuild_work(table);
    garbage_update_summary(table);
    /* The flush that is under way wakes the table when it ends. */
    if (index_writer_backlog(table->writer) > MEMTABLE_FLUSH_BYTES &&
        !index_writer_flush_error(table->writer))
        return SAVE_RETRY_MS;
    bool has_more = hiding_work(table);
    if (tenants_are_on(table) && table_is_working(table) && tenants_work(table))
        has_more = true;
    uint64_t wait_ms = table_is_working(table) ? timers_work(table) : 0;
    return has_more ? 0 : wait_ms;
}

static void run_task(void *context)
{
    struct topic_table *table = context;
    uint64_t wait_ms = do_work(table);
    if (table->state == TABLE_READY && !table->point && is_save_due(table))
        index_writer_request_save(table->writer);
    index_writer_step(table->writer);
    (void)index_reader_refresh(table->index);
    if (!loop_set_timer(table->timer, wait_ms))
        table_wake(table);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    disk_task_schedule(&((struct topic_table *)context)->task);
}

/* Opening. */

/* Returns false if the table must start empty. */
static bool resume(struct topic_table *table)
{
    struct buffer state = {0};
    int errnum = index_writer_load(table->writer, &state);
    struct binary_reader reader = {.rest = buffer_text(&state)};
    bool is_resumed = !errnum && log_point_resume(table->log, binary_get_text(&reader));
    if (is_resumed) {
        index_writer_delay_merges(table->writer, MERGE_DELAY_AT_START_MS);
        get_words(&reader, table->summary, SUMMARY_WORDS);
        get_words(&reader, &table->totals, TOTALS_WORDS);
        buffer_append_text(&table->timers.cursor, binary_get_text(&reader));
        if (!hiding_decode(table, &reader) || reader.failed)
            table_break(table, "its manifest cannot be loaded");
    } else if (errnum != ENOENT) {
        logging_warning("history: rebuilding the topic index: %s",
                        !errnum             ? "it does not match the segments"
                        : errnum == EBADMSG ? "a file is damaged or missing"
                                            : strerror(errnum));
    }
    buffer_free(&state);
    return is_resumed;
}

static bool create_parts(struct topic_table *table, struct event_base *base, struct error *error)
{
    struct index_owner owner = {
        .context = table,
        .wake = on_wake,
        .begin_save = on_begin_save,
        .sync = on_sync,
        .end_save = on_end_save,
        .begin_merge = garbage_begin_merge,
        .end_merge = garbage_end_merge,
        .damaged = on_damaged,
    };
    int folder = log_writer_folder(table->log);
    table->writer = index_writer_new(base, folder, MEMTABLE_FLUSH_BYTES, &owner, error);
    if (!table->writer)
        return false;
    struct index_shared *shared = index_writer_shared(table->writer);
    table->summary = &shared->summary;
    table->index = index_reader_new(
        shared, folder,
        (struct index_reader_options){CACHE_BYTES, .may_block = true, .is_master = true});
    table->reader = table->index ? topic_reader_over(table->index) : NULL;
    table->compaction_mapping =
        region_map(index_writer_descriptor(table->writer), sizeof *shared, false);
    if (table->compaction_mapping)
        table->compaction_index = index_reader_new(
            table->compaction_mapping, folder,
            (struct index_reader_options){COMPACTION_CACHE_BYTES, .may_block = true});
    table->timer = evtimer_new(base, on_timer, table);
    return (table->reader && table->compaction_index && table->timer) ||
           error_set(error, ERROR_UNAVAILABLE, "cannot open the topic index: out of memory");
}

static bool recover(struct topic_table *table, struct text old_timers, struct error *error)
{
    bool is_resumed = table->is_saved = resume(table);
    if (!is_resumed) {
        index_writer_clear(table->writer);
        table->is_starting_empty = true;
        table->old_timers = old_timers;
    }
    table->summary->forget_after_ms = table->config->history.forget_after_ms;
    tenants_configure(table, !is_resumed);
    struct log_observer observer = table_observer(table);
    if (!log_writer_recover(table->log, &observer, error))
        return false;
    if (!is_resumed) {
        rebuild_adopt_earlier_losses(table);
        rebuild_apply_old_timers(table, UINT64_MAX);
        table->is_point_wanted = table->log_shared->committed > 0 || old_timers.length > 0;
    }
    table->is_starting_empty = false;
    table->old_timers = TEXT_ABSENT;
    table->rebuild.released_through = table->log_shared->committed;
    if (table_is_working(table)) {
        table->state = TABLE_READY;
        garbage_update_summary(table);
    }
    return true;
}

struct topic_table *topic_table_open(struct event_base *base, struct log_writer *log,
                                     const struct config *config, struct text old_timers,
                                     struct error *error)
{
    struct topic_table *table = calloc(1, sizeof *table);
    if (!table) {
        error_set(error, ERROR_UNAVAILABLE, "out of memory");
        return NULL;
    }
    table->config = config;
    table->log = log;
    table->log_shared = log_writer_shared(log);
    table->task.callback = (struct callback){run_task, table};
    table->last_save_ms = clock_monotonic_ms();
    hiding_init(&table->hiding);
    if (!create_parts(table, base, error) || !recover(table, old_timers, error)) {
        topic_table_close(table);
        return NULL;
    }
    topic_table_configure(table, config);
    return table;
}

/* A hash of the classes' selectors and max_events, which shows whether they have changed. It is 0
 * if no class has max_events. */
static uint64_t hash_limits(const struct config *config)
{
    struct hash_key key = {0};
    bool has_limit = false;
    for (size_t i = 0; i < config->history.class_count; i++) {
        const struct config_class *class = &config->history.classes[i];
        has_limit = has_limit || class->max_events > 0;
        key.words[1] = class->max_events;
        for (size_t j = 0; j < class->topics.count; j++)
            key.words[0] = hash_text(&key, class->topics.items[j]);
    }
    return has_limit ? key.words[0] : 0;
}

void topic_table_configure(struct topic_table *table, const struct config *config)
{
    table->config = config;
    table->summary->forget_after_ms = config->history.forget_after_ms;
    uint64_t limits_hash = hash_limits(config);
    if (limits_hash != 0 && limits_hash != table->totals.limits_hash)
        hiding_check_all(table);
    table->totals.limits_hash = limits_hash;
    tenants_configure(table, false);
    table_wake(table);
}

void topic_table_close(struct topic_table *table)
{
    if (!table)
        return;
    index_reader_free(table->compaction_index);
    region_unmap(table->compaction_mapping, sizeof *table->compaction_mapping);
    index_writer_free(table->writer);
    topic_reader_close(table->reader);
    index_reader_free(table->index);
    disk_task_cancel(&table->task);
    if (table->timer)
        event_free(table->timer);
    hiding_clear(&table->hiding);
    tenants_free(&table->tenants);
    buffer_free(&table->timers.cursor);
    free(table);
}

/* What the rest of the master asks of the table. */

void topic_table_listen(struct topic_table *table, const struct topic_table_listener *listener)
{
    table->listener = *listener;
    table_wake(table);
}

int topic_table_descriptor(const struct topic_table *table)
{
    return index_writer_descriptor(table->writer);
}

struct topic_reader *topic_table_reader(struct topic_table *table)
{
    return table->reader;
}

int topic_table_get(struct topic_table *table, struct text topic, struct topic_row *out)
{
    if (table->state != TABLE_READY || topic_reader_row(table->reader, topic, out) != INDEX_OK)
        return EAGAIN;
    if (out->silent_since_ms > 0)
        out->written_ms = out->silent_since_ms + table->totals.clock_skew_ms;
    return 0;
}

uint64_t topic_table_finish_timers(const struct topic_table *table)
{
    return table->totals.finish_timers;
}

uint64_t topic_table_kept_bytes(const struct topic_table *table, unsigned segment_list)
{
    enum config_keep keep = log_writer_limits(table->log, segment_list).keep;
    if (keep == KEEP_ALL)
        return log_writer_live_bytes(table->log, segment_list) +
               (segment_list == LOG_DURABLE_LIST
                    ? table->totals.durable_streams * DURABLE_STREAM_COST_BYTES
                    : 0);
    return keep == KEEP_LATEST ? table->totals.latest_bytes[segment_list] : 0;
}
