/* A real event log in a temporary folder. */
#include "tests/unit/support/test_log.h"

#include "base/util/clock.h"
#include "shm/log/files.h"
#include "tests/unit/support/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void test_log_prepare(struct test_log *log)
{
    *log = (struct test_log){0};
    /* In memory where possible: some tests open and sync a log thousands of times. */
    (void)snprintf(log->path, sizeof log->path, "%s/sse-broker-test-XXXXXX",
                   access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp");
    assert_non_null(mkdtemp(log->path));
    log->config.history.dir = log->path;
    log->config.history.max_bytes = 256 << 20;
    log->config.history.max_age_ms = UINT64_C(24) * 3600 * 1000;
    log->config.liveness.stuck_after_ms = 5000;
    log->config.limits.selectors = 100;
    log->config.limits.event_bytes = 1 << 20;
}

void test_log_open(struct test_log *log)
{
    test_log_prepare(log);
    test_log_start(log);
}

void test_log_start(struct test_log *log)
{
    struct error error;
    log->writer = log_writer_open(&log->config, &error);
    if (!log->writer || !log_writer_recover(log->writer, NULL, &error))
        fail_msg("%s", error.message);
}

void test_log_stop(struct test_log *log, bool orderly)
{
    if (orderly)
        assert_int_equal(log_writer_finish(log->writer), 0);
    log_writer_close(log->writer);
    log->writer = NULL;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

void test_log_remove(struct test_log *log)
{
    test_log_stop(log, false);
    assert_int_equal(nftw(log->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS), 0);
}

struct log_reader *test_log_reader(struct test_log *log)
{
    struct error error;
    struct log_reader *reader =
        log_reader_open(log_writer_descriptor(log->writer), log_writer_folder(log->writer), &error);
    assert_non_null(reader);
    return reader;
}

uint64_t test_log_append(struct test_log *log, struct record record, struct text name,
                         struct text data)
{
    if (record.time_us == 0)
        record.time_us = clock_wall_us();
    assert_int_equal(log_writer_append(log->writer, &record, name, data), 0);
    assert_int_equal(log_writer_write(log->writer), 0);
    assert_int_equal(log_writer_commit(log->writer), 0);
    test_log_trim(log, record.time_us);
    return record.position;
}

uint64_t test_log_event(struct test_log *log, const char *topics, const char *data)
{
    struct record record = {.kind = RECORD_EVENT, .topics = text_from(topics)};
    return test_log_append(log, record, TEXT_ABSENT, text_from(data));
}

uint64_t test_log_end(struct test_log *log, const char *topic)
{
    struct buffer data = {0};
    buffer_append_text(&data, TEXT("{\"topic\":"));
    buffer_append_json(&data, text_from(topic));
    buffer_append_text(&data, TEXT(",\"reason\":\"finished\"}"));
    struct record record = {.kind = RECORD_END, .topics = text_from(topic)};
    uint64_t position = test_log_append(log, record, TEXT("broker.end"), buffer_text(&data));
    buffer_free(&data);
    return position;
}

uint64_t test_log_lost_range(struct test_log *log)
{
    return test_log_append(log, (struct record){.kind = RECORD_LOST_RANGE}, TEXT_ABSENT,
                           TEXT_ABSENT);
}

void test_log_trim(struct test_log *log, uint64_t now_us)
{
    struct buffer names = {0};
    log_writer_evict(log->writer, now_us, SIZE_MAX);
    log_writer_take_files_to_delete(log->writer, &names);
    assert_int_equal(log_files_delete(log_writer_folder(log->writer), buffer_text(&names)), 0);
    buffer_free(&names);
}

void test_log_expire(struct test_log *log)
{
    test_log_trim(log, UINT64_MAX / 2);
}

int test_log_set_up(void **state)
{
    logging_configure(LEVEL_ERROR, false);
    *state = malloc(sizeof(struct test_log));
    assert_non_null(*state);
    test_log_open(*state);
    return 0;
}

int test_log_tear_down(void **state)
{
    test_log_remove(*state);
    free(*state);
    return 0;
}

void test_log_classes(struct test_log *log, const struct config_class *classes, size_t count)
{
    log->config.history.classes = classes;
    log->config.history.class_count = count;
    if (log->writer)
        log_writer_configure(log->writer, &log->config);
}

const char *test_log_story(struct test_log *log)
{
    static char story[4096];
    struct log_reader *reader = test_log_reader(log);
    uint64_t length = log_reader_committed(reader);
    assert_true(length < sizeof story);
    memset(story, '.', length);
    story[length] = '\0';

    struct log_lost_range lost_range = {0};
    while (log_reader_next_lost_range(reader, lost_range.last, &lost_range.first, &lost_range.last))
        memset(story + lost_range.first - 1, '?', lost_range.last - lost_range.first + 1);
    struct log_entry entry;
    for (uint64_t position = 1; position <= length; position++) {
        enum log_step step;
        while ((step = log_reader_read(reader, position, &entry)) == LOG_RETRY)
            usleep(100);
        if (step != LOG_ENTRY)
            continue;
        assert_int_equal(story[entry.position - 1], '.');
        story[entry.position - 1] = *(entry.is_end ? "$" : entry.wire.bytes + strlen("data: "));
    }
    log_reader_close(reader);
    return story;
}
