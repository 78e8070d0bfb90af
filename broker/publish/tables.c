/* Passes each record of the log and of the state file to the tables that it affects. Once a second,
 * a sweep expires old entries and saves the state file. */
#include "broker/publish/tables.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/random.h"

#include <errno.h>
#include <event2/event.h>

#define SWEEP_MS 1000
#define KEYS_PER_SWEEP 20000
#define REVOCATIONS_PER_SWEEP 8192

static void on_removed(void *context, const struct record *record)
{
    struct publish_tables *tables = context;
    idempotency_keys_remove(&tables->keys, record);
    struct text name;
    for (struct text rest = record->topics;
         record_is_entry(record) && text_split(&rest, '\n', &name);) {
        struct topic *topic = topic_table_find(&tables->topics, name);
        if (!topic)
            continue;
        topic_subtract_record(topic, record);
        finish_timers_remove_record(&tables->finish_timers, topic, record);
        topic_table_prune(&tables->topics, topic);
    }
}

static bool on_added(void *context, const struct record *record)
{
    struct publish_tables *tables = context;
    if (!record_is_entry(record))
        return true;
    if (!topic_table_add_record(&tables->topics, record))
        return false;
    if (idempotency_keys_add(&tables->keys, record) &&
        finish_timers_reserve(&tables->finish_timers, record))
        return true;
    on_removed(tables, record);
    return false;
}

static void on_committed(void *context, const struct record *record)
{
    struct publish_tables *tables = context;
    if (record_is_entry(record))
        finish_timers_commit_record(&tables->finish_timers, record);
}

static void write_revocation(struct publish_tables *tables, const struct revocation *revocation)
{
    struct record record = revocation_to_record(revocation);
    state_file_add(&tables->state_file, &record);
}

static void write_all(void *context)
{
    struct publish_tables *tables = context;
    struct revocation_cursor cursor = {0};
    revocation_cursor_open(&cursor, &tables->revocations);
    for (const struct revocation *revocation; (revocation = revocation_cursor_next(&cursor));)
        write_revocation(tables, revocation);
    revocation_cursor_close(&cursor);
    finish_timers_write_all(&tables->finish_timers);
}

static bool restore(void *context, const struct record *record)
{
    struct publish_tables *tables = context;
    if (record->kind == RECORD_FINISH_TIMER)
        return finish_timers_restore(&tables->finish_timers, record);
    if (record->kind == RECORD_REVOCATION) {
        struct revocation revocation = revocation_from_record(record);
        return revocations_add(&tables->revocations, &revocation, clock_wall_ms()) !=
               REVOCATION_NO_ROOM;
    }
    return true;
}

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct publish_tables *tables = context;
    idempotency_keys_expire(&tables->keys, clock_wall_us(), KEYS_PER_SWEEP);
    revocations_sweep(&tables->revocations, clock_wall_ms(), REVOCATIONS_PER_SWEEP);
    state_file_save(&tables->state_file, NULL, NULL);
}

static int start(struct publish_tables *tables, struct event_base *base, int folder,
                 struct job_thread *delete_thread)
{
    struct hash_key key;
    if (!random_fill(&key, sizeof key) ||
        !revocations_init(&tables->revocations, REVOCATIONS_CAPACITY))
        return errno;
    tables->topics.key = key;
    idempotency_keys_init(&tables->keys, &key);
    tables->state_file = (struct state_file){
        .delete_thread = delete_thread, .folder = folder, .write_all = {write_all, tables}};
    tables->finish_timers.topics = &tables->topics;
    tables->finish_timers.state_file = &tables->state_file;
    tables->sweep = event_new(base, -1, EV_PERSIST, on_sweep, tables);
    if (!finish_timers_init(&tables->finish_timers, base) || !tables->sweep ||
        !loop_set_timer(tables->sweep, SWEEP_MS))
        return ENOMEM;
    return state_file_load(folder, restore, tables);
}

bool publish_tables_open(struct publish_tables *tables, struct event_base *base,
                         struct log_writer *writer, struct job_thread *delete_thread,
                         struct error *error)
{
    int errnum = start(tables, base, log_writer_folder(writer), delete_thread);
    if (errnum)
        return error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot load the notes: %s",
                         strerror(errnum));
    struct log_observer observer = {
        .context = tables,
        .added = on_added,
        .withdrawn = on_removed,
        .committed = on_committed,
        .evicted = on_removed,
    };
    if (!log_writer_recover(writer, &observer, error))
        return false;
    finish_timers_end_recovery(&tables->finish_timers, log_writer_shared(writer)->committed);
    idempotency_keys_expire(&tables->keys, clock_wall_us(), SIZE_MAX);
    return true;
}

void publish_tables_close(struct publish_tables *tables)
{
    if (tables->sweep)
        event_free(tables->sweep);
    finish_timers_free(&tables->finish_timers);
    topic_table_free(&tables->topics);
    idempotency_keys_free(&tables->keys);
    revocations_free(&tables->revocations);
    state_file_free(&tables->state_file);
}

enum revocation_result publish_tables_add_revocation(struct publish_tables *tables,
                                                     struct revocation *revocation)
{
    enum revocation_result result =
        revocations_add(&tables->revocations, revocation, clock_wall_ms());
    if (result == REVOCATION_NEW)
        write_revocation(tables, revocation);
    return result;
}
