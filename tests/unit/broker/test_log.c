/* The log in normal operation: reading, eviction, retention classes, eviction marks and ids. */
#include "tests/unit/support/test_log.h"
#include "base/util/clock.h"
#include "broker/log/eviction_marks.h"
#include "broker/log/point.h"
#include "shm/log/shared_state.h"
#include "tests/unit/support/unit.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOUR_MS UINT64_C(3600000)

static const struct text inbox_selector = {"inbox/*", 7};
static const struct text tokens_selector = {"tokens/*", 8};
static const struct config_class inbox = {
    .topics = {&inbox_selector, 1}, .max_bytes = 1 << 20, .max_age_ms = 48 * HOUR_MS};
static const struct config_class tokens = {
    .topics = {&tokens_selector, 1}, .max_bytes = 4096, .max_age_ms = HOUR_MS};

static void set_max_bytes(struct test_log *log, uint64_t bytes)
{
    log->config.history.max_bytes = bytes;
    log_writer_configure(log->writer, &log->config);
}

static uint64_t segment_bytes(const struct test_log *log)
{
    DIR *folder = opendir(log->path);
    assert_non_null(folder);
    uint64_t bytes = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strstr(entry->d_name, ".log") && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            bytes += (uint64_t)status.st_size;
    closedir(folder);
    return bytes;
}

static void readers_see_nothing_before_the_commit_and_nothing_rolled_back(void **state)
{
    struct test_log *log = *state;
    test_log_event(log, "t", "a");
    struct record record = {.kind = RECORD_EVENT, .time_us = clock_wall_us(), .topics = TEXT("t")};
    assert_int_equal(log_writer_append(log->writer, &record, TEXT_ABSENT, TEXT("xxxxxxxx")), 0);
    assert_int_equal(log_writer_write(log->writer), 0);
    assert_string_equal(test_log_story(log), "a");
    log_writer_roll_back(log->writer);
    test_log_stop(log, false);
    test_log_start(log);
    test_log_event(log, "t", "b");
    assert_string_equal(test_log_story(log), "ab");
}

static void the_files_stay_within_max_bytes_and_keep_three_quarters_of_it(void **state)
{
    struct test_log *log = *state;
    set_max_bytes(log, 64 << 10);
    for (int i = 0; i < 3000; i++) {
        test_log_event(log, "t", "x");
        if (i % 7 == 0)
            assert_true(segment_bytes(log) <= 64 << 10);
        assert_true(i < 1000 || log_writer_usage(log->writer).bytes >= 48 << 10);
    }
}

static void the_newest_event_is_kept_beyond_max_bytes_but_not_beyond_max_age(void **state)
{
    struct test_log *log = *state;
    set_max_bytes(log, 4 << 20);
    char *line_breaks = calloc(1, (1 << 20) + 1);
    assert_non_null(line_breaks);
    memset(line_breaks, '\n', 1 << 20);
    line_breaks[0] = 'b';
    test_log_event(log, "t", "a");
    test_log_event(log, "t", line_breaks);
    test_log_end(log, "t");
    free(line_breaks);
    assert_true(log_writer_usage(log->writer).bytes > 7000000);
    assert_string_equal(test_log_story(log), ".b$");
    test_log_stop(log, false);
    test_log_start(log);
    assert_string_equal(test_log_story(log), ".b$");
    test_log_expire(log);
    assert_string_equal(test_log_story(log), "...");
    assert_int_equal(segment_bytes(log), 0);
}

static void age_evicts_record_by_record_and_also_at_start(void **state)
{
    struct test_log *log = *state;
    uint64_t now_us = clock_wall_us();
    for (uint64_t hours = 4; hours > 0; hours--) {
        struct record record = {.kind = RECORD_EVENT, .topics = TEXT("t")};
        record.time_us = now_us - hours * HOUR_MS * 1000;
        test_log_append(log, record, TEXT_ABSENT, TEXT("x"));
    }
    uint64_t due_us = log_writer_eviction_due_us(log->writer);
    assert_int_equal(due_us, now_us + 20 * HOUR_MS * 1000);
    test_log_trim(log, due_us - 1);
    assert_string_equal(test_log_story(log), "xxxx");
    test_log_trim(log, due_us);
    assert_string_equal(test_log_story(log), ".xxx");

    test_log_stop(log, true);
    log->config.history.max_age_ms = HOUR_MS * 3 / 2;
    test_log_start(log);
    assert_string_equal(test_log_story(log), "...x");
    assert_int_equal(log_writer_usage(log->writer).events, 1);
}

static void a_class_keeps_its_events_when_classes_are_reordered_or_removed(void **state)
{
    struct test_log *log = *state;
    const struct config_class lists[][2] = {{inbox, tokens}, {tokens, inbox}, {tokens}};
    test_log_classes(log, lists[0], 2);
    test_log_event(log, "inbox/1\ntokens/1", "m");
    for (size_t round = 0; round < 6; round++) {
        if (round >= 3)
            test_log_stop(log, round % 2);
        test_log_classes(log, lists[round % 3], round % 3 == 2 ? 1 : 2);
        if (round >= 3)
            test_log_start(log);
        for (int i = 0; i < 100; i++)
            test_log_event(log, "tokens/1\ninbox/2", "x");
        assert_memory_equal(test_log_story(log), "m.", 2);
        assert_null(strchr(test_log_story(log), '?'));
    }
    test_log_trim(log, clock_wall_us() + 47 * HOUR_MS * 1000);
    assert_int_equal(log_writer_usage(log->writer).events, 1);
    test_log_trim(log, clock_wall_us() + 49 * HOUR_MS * 1000);
    assert_int_equal(segment_bytes(log), 0);
}

static void eviction_marks_that_a_crash_lost_make_gaps_uncertain(void **state)
{
    struct test_log *log = *state;
    test_log_event(log, "a", "x");
    test_log_expire(log);
    test_log_event(log, "a", "y");
    test_log_stop(log, false);
    test_log_start(log);
    assert_string_equal(test_log_story(log), ".y");
    assert_int_equal(log_writer_shared(log->writer)->uncertain_through, 1);
}

static uint64_t mark_of(const struct eviction_marks *table, struct text topic, bool *is_exact)
{
    uint64_t hash = hash_text(&table->key, topic);
    const struct eviction_mark_set *set = &table->sets[hash % EVICTION_MARK_SETS];
    for (size_t way = 0; way < EVICTION_MARK_WAYS; way++)
        if ((*is_exact = set->hashes[way] == hash))
            return set->positions[way];
    return set->forgotten_through;
}

static void eviction_marks_outlive_a_restart_but_not_the_first_point(void **state)
{
    struct test_log *log = *state;
    test_log_event(log, "a", "x");
    test_log_expire(log);
    test_log_stop(log, true);
    test_log_start(log);
    bool is_exact;
    assert_int_equal(mark_of(log_writer_marks(log->writer), TEXT("a"), &is_exact), 1);
    assert_true(is_exact);
    assert_int_equal(log_writer_shared(log->writer)->uncertain_through, 0);

    log_point_finish(log->writer, log_point_new(log->writer), false);
    assert_non_null(log_writer_marks(log->writer));
    log_point_finish(log->writer, log_point_new(log->writer), true);
    assert_null(log_writer_marks(log->writer));
    /* This start does not resume from the point, as if the index had been lost. */
    test_log_stop(log, true);
    test_log_start(log);
    assert_int_equal(log_writer_shared(log->writer)->uncertain_through, 1);
}

static void a_full_eviction_mark_table_never_hides_a_loss_or_is_wrongly_certain(void **state)
{
    (void)state;
    enum {
        TOPICS = 400000
    };
    struct eviction_marks *table = eviction_marks_new();
    assert_non_null(table);
    size_t exact = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (uint64_t i = 0; i < TOPICS; i++) {
            char name[24];
            struct text topic = {name, (size_t)snprintf(name, sizeof name, "%d", (int)i)};
            uint64_t position = 1 + i * 7919 % TOPICS; /* out of order, as classes evict */
            if (pass == 0) {
                eviction_marks_add(table, topic, position);
                continue;
            }
            bool is_exact;
            uint64_t mark = mark_of(table, topic, &is_exact);
            assert_true(is_exact ? mark == position : mark >= position);
            exact += is_exact;
        }
    }
    assert_in_range(exact, 200000, EVICTION_MARK_SETS * EVICTION_MARK_WAYS);
    free(table);
}

static void cursors_survive_many_restarts_and_the_eviction_of_their_events(void **state)
{
    struct test_log *log = *state;
    enum {
        RUNS = 300
    };
    char ids[RUNS + 1][EVENT_ID_BYTES];
    for (uint64_t run = 0; run <= RUNS; run++) {
        if (run > 0)
            test_log_event(log, "t", "x");
        event_id_format(log_writer_id(log->writer, run), ids[run]);
        if (run == RUNS / 2)
            test_log_expire(log);
        test_log_stop(log, run % 2 == 0);
        test_log_start(log);
    }
    struct log_reader *reader = test_log_reader(log);
    for (uint64_t run = 0; run <= RUNS; run++) {
        uint64_t position;
        assert_int_equal(log_reader_resolve(reader, text_from(ids[run]), &position), CURSOR_KNOWN);
        assert_int_equal(position, run);

        struct event_id unissued = log_writer_id(log->writer, run);
        unissued.number++;
        struct text text = {ids[run], event_id_format(unissued, ids[run])};
        assert_int_equal(log_reader_resolve(reader, text, &position), CURSOR_UNKNOWN);
    }
    log_reader_close(reader);
}

/* Runs in a child process, where cmocka's assertions cannot be used. */
static bool follow_to(struct log_reader *reader, uint64_t last)
{
    uint64_t given = 0;
    while (log_reader_followed(reader) < last) {
        uint64_t position = log_reader_followed(reader) + 1;
        struct log_entry entry;
        enum log_step step = log_reader_follow(reader, &entry);
        if (step == LOG_END || step == LOG_RETRY)
            usleep(100);
        if (step == LOG_DAMAGED)
            return false;
        for (; step == LOG_SKIPPED && position <= log_reader_followed(reader); position++)
            if (position > log_reader_evicted_through(reader, position % 5 < 2))
                return false;
        if (step == LOG_ENTRY &&
            (entry.position != position || strtoull(entry.wire.bytes + 6, NULL, 10) != position))
            return false;
        given += step == LOG_ENTRY;
    }
    return given > 0;
}

static void a_reader_in_another_process_gets_each_entry_or_its_loss(void **state)
{
    struct test_log *log = *state;
    enum {
        EVENTS = 30000
    };
    set_max_bytes(log, 16 << 10);
    test_log_classes(log, &tokens, 1);
    struct log_reader *reader = test_log_reader(log);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        alarm(120);
        _exit(follow_to(reader, EVENTS) ? 0 : 1);
    }
    for (int i = 1; i <= EVENTS; i++) {
        char data[16];
        (void)snprintf(data, sizeof data, "%d", i);
        test_log_event(log, i % 5 < 2 ? "tokens/1" : "other", data);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    log_reader_close(reader);
}

static void readers_cannot_write_the_shared_memory(void **state)
{
    const struct test_log *log = *state;
    int fd = log_writer_descriptor(log->writer);
    assert_ptr_equal(mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);
    assert_int_equal(pwrite(fd, "x", 1, 0), -1);
    assert_int_equal(ftruncate(fd, 0), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        log_test(readers_see_nothing_before_the_commit_and_nothing_rolled_back),
        log_test(the_files_stay_within_max_bytes_and_keep_three_quarters_of_it),
        log_test(the_newest_event_is_kept_beyond_max_bytes_but_not_beyond_max_age),
        log_test(age_evicts_record_by_record_and_also_at_start),
        log_test(a_class_keeps_its_events_when_classes_are_reordered_or_removed),
        log_test(eviction_marks_outlive_a_restart_but_not_the_first_point),
        log_test(eviction_marks_that_a_crash_lost_make_gaps_uncertain),
        cmocka_unit_test(a_full_eviction_mark_table_never_hides_a_loss_or_is_wrongly_certain),
        log_test(cursors_survive_many_restarts_and_the_eviction_of_their_events),
        log_test(a_reader_in_another_process_gets_each_entry_or_its_loss),
        log_test(readers_cannot_write_the_shared_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
