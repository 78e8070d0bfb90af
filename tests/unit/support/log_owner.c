/* Implements the log's observer on an array of records. */
#include "tests/unit/support/log_owner.h"

#include "base/util/clock.h"
#include "broker/log/point.h"
#include "tests/unit/support/unit.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define CLASS_BYTES (32 << 10)

bool log_owner_counts(const struct log_owner *owner, uint64_t position)
{
    enum owned_state state = owner->records.at[position].state;
    return state == OWNED_LIVE || state == OWNED_KEPT;
}

static void release(struct log_owner *owner, uint64_t position, enum owned_state state)
{
    struct owned_record *owned = &owner->records.at[position];
    struct record record = {
        .kind = RECORD_EVENT,
        .position = position,
        .list_index = owned->list_index,
        .length = owned->length,
    };
    if (log_owner_counts(owner, position))
        log_writer_release(owner->log.writer, &record);
    owned->state = state;
}

static void on_committed(void *context, const struct record *record)
{
    struct log_owner *owner = context;
    struct owned_record *records = owner->records.at;
    assert_true(record->position < OWNER_POSITIONS);
    assert_int_equal(records[record->position].state, OWNED_NONE);
    owner->commits++;
    for (uint64_t i = 1; i < record->position; i++) {
        if (records[i].state == OWNED_NONE ||
            !text_equals(text_from(records[i].topic), record->topics))
            continue;
        if (record->kind == RECORD_DELETE)
            release(owner, i, OWNED_DELETED);
        else if (records[i].state == OWNED_KEPT)
            release(owner, i, OWNED_EVICTED);
    }
    if (record->kind != RECORD_EVENT)
        return;
    records[record->position] = (struct owned_record){
        .state = OWNED_LIVE, .length = record->length, .list_index = record->list_index};
    text_copy(records[record->position].topic, record->topics);
}

static enum log_eviction on_evict(void *context, const struct record *record)
{
    struct log_owner *owner = context;
    struct owned_record *records = owner->records.at;
    struct owned_record *owned = &records[record->position];
    if (record->kind != RECORD_EVENT)
        return LOG_EVICTED;
    if (!log_owner_counts(owner, record->position))
        return LOG_RELEASED_BEFORE;
    bool keep = log_writer_limits(owner->log.writer, record->list_index).keep == KEEP_LATEST;
    for (uint64_t i = record->position + 1; keep && i < OWNER_POSITIONS; i++)
        keep = records[i].state == OWNED_NONE || strcmp(records[i].topic, owned->topic) != 0;
    owned->state = keep ? OWNED_KEPT : OWNED_EVICTED;
    return keep ? LOG_KEPT : LOG_EVICTED;
}

static enum log_need is_needed(void *context, const struct record *record, bool past_eviction)
{
    const struct log_owner *owner = context;
    (void)past_eviction;
    return log_owner_counts(owner, record->position) ? LOG_NEEDED : LOG_UNNEEDED;
}

static void on_point_wanted(void *context)
{
    struct log_owner *owner = context;
    owner->wants_point = true;
}

static void start(struct log_owner *owner, bool rebuild)
{
    struct log_observer observer = {
        .context = owner,
        .committed = on_committed,
        .evict = on_evict,
        .is_needed = is_needed,
        .point_wanted = on_point_wanted,
    };
    struct error error;
    struct log_writer *writer = owner->log.writer = log_writer_open(&owner->log.config, &error);
    assert_non_null(writer);
    owner->was_resumed = !rebuild && log_point_resume(writer, buffer_text(&owner->saved_point));
    if (!owner->was_resumed) {
        buffer_clear(&owner->saved_point);
        memset(&owner->saved_records, 0, sizeof owner->saved_records);
    }
    owner->records = owner->saved_records;
    owner->commits = 0;
    owner->erasure = (struct erasure){0};
    assert_true(log_writer_recover(writer, &observer, &error));
}

int log_owner_set_up(void **state)
{
    static const struct text selectors[] = {{"latest/*", 8}, {"all/*", 5}};
    struct log_owner *owner = *state = calloc(1, sizeof *owner);
    assert_non_null(owner);
    logging_configure(LEVEL_ERROR, false);
    test_log_prepare(&owner->log);
    owner->log.config.history.max_bytes = CLASS_BYTES;
    for (size_t i = 0; i < COUNT_OF(owner->classes); i++)
        owner->classes[i] = (struct config_class){
            .topics = {&selectors[i], 1},
            .max_bytes = CLASS_BYTES,
            .max_age_ms = 3600000,
            .keep = i == 0 ? KEEP_LATEST : KEEP_ALL,
        };
    test_log_classes(&owner->log, owner->classes, COUNT_OF(owner->classes));
    start(owner, true);
    return 0;
}

int log_owner_tear_down(void **state)
{
    struct log_owner *owner = *state;
    test_log_remove(&owner->log);
    buffer_free(&owner->saved_point);
    free(owner);
    return 0;
}

void log_owner_crash(struct log_owner *owner, bool rebuild)
{
    if (owner->log.writer)
        test_log_stop(&owner->log, false);
    start(owner, rebuild);
}

struct event_data {
    char text[96];
};

static struct event_data data_for(uint64_t position)
{
    struct event_data data;
    (void)snprintf(data.text, sizeof data.text, "<%" PRIu64 ">%*s", position, (int)(position % 60),
                   "");
    return data;
}

uint64_t log_owner_publish(struct log_owner *owner, const char *topic)
{
    uint64_t position = log_writer_shared(owner->log.writer)->committed + 1;
    return test_log_event(&owner->log, topic, data_for(position).text);
}

uint64_t log_owner_delete(struct log_owner *owner, const char *topic)
{
    struct record record = {.kind = RECORD_DELETE, .topics = text_from(topic)};
    return test_log_append(&owner->log, record, TEXT_ABSENT, TEXT_ABSENT);
}

static void save_point(struct log_owner *owner)
{
    struct log_point *point = log_point_new(owner->log.writer);
    assert_non_null(point);
    assert_int_equal(log_point_sync(point), 0);
    buffer_clear(&owner->saved_point);
    buffer_append_text(&owner->saved_point, log_point_bytes(point));
    owner->saved_records = owner->records;
    owner->wants_point = false;
    log_point_finish(owner->log.writer, point, true);
}

void log_owner_save(struct log_owner *owner)
{
    save_point(owner);
    test_log_trim(&owner->log, clock_wall_us());
}

struct compaction *log_owner_plan(struct log_owner *owner)
{
    struct plan plan;
    erasure_update(&owner->erasure, owner->log.writer, clock_monotonic_ms());
    return plan_choose(owner->log.writer, &plan) ? compaction_new(owner->log.writer, &plan) : NULL;
}

bool log_owner_step(struct log_owner *owner, struct compaction *compaction)
{
    enum compaction_step step = compaction_step(compaction);
    if (step == COMPACTION_DONE || step == COMPACTION_FAILED)
        return false;
    if (step == COMPACTION_POINT)
        save_point(owner);
    compaction_work(compaction);
    compaction_advance(compaction);
    return true;
}

size_t log_owner_compact(struct log_owner *owner)
{
    size_t count = 0;
    for (struct compaction *compaction; (compaction = log_owner_plan(owner)); count++) {
        assert_true(count < 200);
        while (log_owner_step(owner, compaction))
            continue;
        assert_int_equal(compaction_error(compaction), 0);
        compaction_free(compaction);
    }
    log_owner_save(owner);
    return count;
}

void log_owner_check_readable(struct log_owner *owner)
{
    struct log_reader *reader = test_log_reader(&owner->log);
    for (uint64_t position = 1; position <= log_reader_committed(reader); position++) {
        if (!log_owner_counts(owner, position))
            continue;
        struct log_entry entry;
        char id[EVENT_ID_BYTES];
        char wire[200];
        log_reader_format_id(reader, position, id);
        (void)snprintf(wire, sizeof wire, "data: %s\nid: %s\n\n", data_for(position).text, id);
        if (log_reader_read(reader, position, &entry) != LOG_ENTRY ||
            !text_equals(entry.wire, text_from(wire)))
            fail_msg("position %" PRIu64 " is unreadable or has changed", position);
        assert_int_equal(entry.past_eviction, owner->records.at[position].state == OWNED_KEPT);
    }
    log_reader_close(reader);
}

bool log_owner_is_on_disk(const struct log_owner *owner, uint64_t position)
{
    struct event_data data = data_for(position);
    DIR *folder = opendir(owner->log.path);
    assert_non_null(folder);
    struct buffer content = {0};
    for (const struct dirent *entry; (entry = readdir(folder));)
        (void)log_file_read(dirfd(folder), entry->d_name, &content);
    closedir(folder);
    char needle[128];
    int length = snprintf(needle, sizeof needle, "data: %s\n", data.text);
    bool found = memmem(buffer_text(&content).bytes, content.length, needle, (size_t)length);
    buffer_free(&content);
    return found;
}
