/* Loads the state file at start. Once a second, a sweep expires old revocations and saves it. */
#include "broker/publish/tables.h"

#include "base/os/loop.h"
#include "base/util/clock.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>

#define SWEEP_MS 1000
#define REVOCATIONS_PER_SWEEP 8192

static void write_revocation(struct publish_tables *tables, const struct revocation *revocation)
{
    struct record record = revocation_to_record(revocation);
    state_file_add(&tables->state_file, &record);
}

static bool write_slice(void *context, bool is_first)
{
    struct publish_tables *tables = context;
    struct buffer *out = &tables->state_file.pending;
    if (is_first) {
        buffer_append_text(out, buffer_text(&tables->old_timers));
        revocation_cursor_open(&tables->next_to_write, &tables->revocations);
    }
    while (out->length < STATE_FILE_SLICE_BYTES && !out->failed) {
        const struct revocation *revocation = revocation_cursor_next(&tables->next_to_write);
        if (!revocation) {
            revocation_cursor_close(&tables->next_to_write);
            return true;
        }
        write_revocation(tables, revocation);
    }
    return false;
}

static bool restore(void *context, const struct record *record)
{
    struct publish_tables *tables = context;
    if (record->kind == RECORD_FINISH_TIMER) {
        record_end(&tables->old_timers, record_begin(&tables->old_timers, record));
        return !tables->old_timers.failed;
    }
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
    if (tables->old_timers.length > 0 && topic_table_is_saved(tables->topics)) {
        buffer_free(&tables->old_timers);
        state_file_request_compaction(&tables->state_file);
    }
    revocations_sweep(&tables->revocations, clock_wall_ms(), REVOCATIONS_PER_SWEEP);
    state_file_save(&tables->state_file, NULL, NULL);
}

static int start(struct publish_tables *tables, struct event_base *base, int folder,
                 struct job_thread *delete_thread)
{
    if (!revocations_init(&tables->revocations, REVOCATIONS_CAPACITY))
        return errno;
    tables->state_file = (struct state_file){.name = LOG_STATE_FILE,
                                             .thread = delete_thread,
                                             .folder = folder,
                                             .write_slice = write_slice,
                                             .context = tables};
    tables->sweep = event_new(base, -1, EV_PERSIST, on_sweep, tables);
    if (!tables->sweep || !loop_set_timer(tables->sweep, SWEEP_MS))
        return ENOMEM;
    return state_file_load(folder, restore, tables);
}

/* Timers with one position keep the order of the file, which is that of their topics' addresses. */
static int compare_timers(const void *a, const void *b)
{
    const struct old_timer *first = a, *second = b;
    if (first->position != second->position)
        return first->position < second->position ? -1 : 1;
    return (first->topic.bytes > second->topic.bytes) - (first->topic.bytes < second->topic.bytes);
}

/* Appends a struct old_timer for each record, in order of position. */
static void list_old_timers(struct text records, struct buffer *out)
{
    for (struct record record; records.length > 0; records = text_skip(records, record.length)) {
        record_view(records.bytes, &record);
        struct old_timer timer = {record.position, record.time_us / 1000, record.duration_ms,
                                  record.topics};
        buffer_append(out, &timer, sizeof timer);
    }
    if (out->length > 0)
        qsort(out->bytes, out->length / sizeof(struct old_timer), sizeof(struct old_timer),
              compare_timers);
}

bool publish_tables_open(struct publish_tables *tables, struct event_base *base,
                         struct log_writer *writer, const struct config *config,
                         struct job_thread *delete_thread, struct error *error)
{
    struct buffer timers = {0};
    int errnum = start(tables, base, log_writer_folder(writer), delete_thread);
    if (!errnum)
        list_old_timers(buffer_text(&tables->old_timers), &timers);
    if (errnum || timers.failed)
        error_set(error, ERROR_UNAVAILABLE, "history.dir: cannot load the notes: %s",
                  strerror(errnum ? errnum : ENOMEM));
    else
        tables->topics = topic_table_open(base, writer, config, buffer_text(&timers), error);
    buffer_free(&timers);
    return tables->topics != NULL;
}

void publish_tables_close(struct publish_tables *tables)
{
    if (tables->sweep)
        event_free(tables->sweep);
    topic_table_close(tables->topics);
    revocations_free(&tables->revocations);
    state_file_free(&tables->state_file);
    buffer_free(&tables->old_timers);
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
