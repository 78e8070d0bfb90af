/* Recovery from damage: every intact record is kept, and exactly the lost ones become lost
 * ranges. */
#include "base/util/clock.h"
#include "shm/log/files.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <unistd.h>

/* Offsets in the head file. The last two are those of its first list. */
#define AT_BOOT_ID (LOG_FILE_HEADER_BYTES + 2)
#define AT_EVICTED_THROUGH (AT_BOOT_ID + 95)
#define AT_LAST (AT_EVICTED_THROUGH + 8)

static const struct text selector = {"other", 5};
static const struct config_class other = {
    .topics = {&selector, 1}, .max_bytes = 1 << 20, .max_age_ms = 3600000};

static struct log_name segment_named(uint32_t list_index, uint64_t first)
{
    return segment_file_name((struct segment_file){.list_index = list_index, .first = first},
                             LOG_SEGMENT_SUFFIX);
}

static int open_folder(const struct test_log *log)
{
    int folder = open(log->path, O_RDONLY | O_DIRECTORY);
    assert_true(folder >= 0);
    return folder;
}

static struct buffer read_file(const struct test_log *log, const char *name)
{
    struct buffer content = {0};
    int folder = open_folder(log);
    assert_int_equal(log_file_read(folder, name, &content), 0);
    close(folder);
    return content;
}

/* An absent text removes the file. */
static void write_file(const struct test_log *log, const char *name, struct text content)
{
    int folder = open_folder(log);
    assert_int_equal(content.bytes ? log_file_replace(folder, name, content, false)
                                   : unlinkat(folder, name, 0),
                     0);
    close(folder);
}

/* Stops the log as a crash would, and inverts bits of its head. The checksum stays valid. */
static void crash_and_change_head(struct test_log *log, size_t offset, char bits)
{
    test_log_stop(log, false);
    struct buffer head = read_file(log, LOG_HEAD_FILE);
    head.bytes[offset] = (char)(head.bytes[offset] ^ bits);
    head.length -= 4;
    log_file_append_crc(&head);
    write_file(log, LOG_HEAD_FILE, buffer_text(&head));
    buffer_free(&head);
}

static void cut_power(struct test_log *log)
{
    crash_and_change_head(log, AT_BOOT_ID, 1);
}

/* A new log in which the default class has a, b, c and d, and another class has X and Y. */
static struct buffer write_sample(struct test_log *log)
{
    test_log_remove(log);
    test_log_open(log);
    test_log_classes(log, &other, 1);
    for (const char *next = "aXbcYd"; *next; next++)
        test_log_event(log, *next < 'a' ? "other" : "t", (char[]){*next, '\0'});
    test_log_stop(log, false);
    return read_file(log, segment_named(0, 1).text);
}

/* Checks the log's content after a restart, and again after one more event and another restart. */
static void expect_after_restart(struct test_log *log, const char *story)
{
    test_log_start(log);
    assert_string_equal(test_log_story(log), story);
    test_log_event(log, "t", "z");
    test_log_stop(log, false);
    test_log_start(log);
    assert_memory_equal(test_log_story(log), story, strlen(story));
    assert_string_equal(test_log_story(log) + strlen(story), "z");
}

static void a_segment_cut_at_any_length_loses_its_tail_to_lost_ranges(void **state)
{
    struct test_log *log = *state;
    static const char *const stories[] = {"?X??Y?", "aX??Y?", "aXb?Y?", "aXbcY?", "aXbcYd"};
    bool is_whole = false;
    for (size_t length = 0; !is_whole; length++) {
        struct buffer segment = write_sample(log);
        size_t record_bytes = (segment.length - LOG_FILE_HEADER_BYTES) / 4;
        is_whole = length == segment.length;
        write_file(log, segment_named(0, 1).text, (struct text){segment.bytes, length});
        buffer_free(&segment);
        expect_after_restart(log,
                             stories[clock_since(length, LOG_FILE_HEADER_BYTES) / record_bytes]);
    }
}

static void a_flipped_byte_anywhere_costs_one_record_at_most(void **state)
{
    struct test_log *log = *state;
    static const char *const stories[] = {"?XbcYd", "aX?cYd", "aXb?Yd", "aXbcY?"};
    bool is_last = false;
    for (size_t at = 0; !is_last; at++) {
        if (at == 8) /* the version, which has a test of its own */
            at += 4;
        struct buffer segment = write_sample(log);
        size_t record_bytes = (segment.length - LOG_FILE_HEADER_BYTES) / 4;
        is_last = at == segment.length - 1;
        segment.bytes[at] = (char)~segment.bytes[at];
        write_file(log, segment_named(0, 1).text, buffer_text(&segment));
        buffer_free(&segment);
        expect_after_restart(log, at < LOG_FILE_HEADER_BYTES
                                      ? "aXbcYd"
                                      : stories[(at - LOG_FILE_HEADER_BYTES) / record_bytes]);
    }
}

static void a_deleted_segment_is_a_lost_range_even_among_evicted_records(void **state)
{
    struct test_log *log = *state;
    struct buffer segment = write_sample(log);
    buffer_free(&segment);
    test_log_start(log);
    test_log_trim(log, clock_wall_us() + other.max_age_ms * 1000);
    test_log_stop(log, true);
    write_file(log, segment_named(0, 1).text, TEXT_ABSENT);
    test_log_start(log);
    const char *story = test_log_story(log);
    assert_true(story[0] == '?' && story[2] == '?' && story[3] == '?' && story[5] == '?');
}

static void lost_ranges_outlive_the_eviction_of_what_was_around_them(void **state)
{
    struct test_log *log = *state;
    struct buffer segment = write_sample(log);
    segment.bytes[LOG_FILE_HEADER_BYTES] = 0;
    write_file(log, segment_named(0, 1).text, buffer_text(&segment));
    buffer_free(&segment);
    test_log_start(log);
    test_log_expire(log);
    test_log_stop(log, true);
    expect_after_restart(log, "?.....");
}

/* Crashes after a batch is written but before it is committed. The batch holds an event and its
 * end, which are in different classes. */
static void crash_before_commit(struct test_log *log)
{
    test_log_classes(log, &other, 1);
    test_log_event(log, "t", "a");
    uint64_t now_us = clock_wall_us();
    struct record records[] = {
        {.kind = RECORD_EVENT, .time_us = now_us, .topics = TEXT("t")},
        {.kind = RECORD_EVENT, .time_us = now_us, .topics = TEXT("t\nother"), .continues = true},
        {.kind = RECORD_END, .time_us = now_us, .topics = TEXT("other")},
        {.kind = RECORD_EVENT, .time_us = now_us, .topics = TEXT("t")},
    };
    for (size_t i = 0; i < COUNT_OF(records); i++)
        assert_int_equal(log_writer_append(log->writer, &records[i], TEXT_ABSENT, TEXT("b")), 0);
    assert_int_equal(log_writer_write(log->writer), 0);
    test_log_stop(log, false);
}

static void a_whole_batch_that_was_not_committed_stays(void **state)
{
    crash_before_commit(*state);
    expect_after_restart(*state, "abb$b");
}

static void a_torn_batch_is_no_gap_and_drops_an_event_together_with_its_end(void **state)
{
    struct test_log *log = *state;
    crash_before_commit(log);
    struct buffer segment = read_file(log, segment_named(1, 4).text);
    write_file(log, segment_named(1, 4).text, (struct text){segment.bytes, segment.length - 1});
    buffer_free(&segment);
    expect_after_restart(log, "ab");
}

static void a_power_cut_is_a_gap_and_lost_ids_are_not_reused(void **state)
{
    struct test_log *log = *state;
    test_log_event(log, "t", "a");
    struct event_id maybe_lost = log_writer_id(log->writer, 2);
    cut_power(log);
    expect_after_restart(log, "a?");
    uint64_t position;
    assert_int_equal(log_shared_resolve(log_writer_shared(log->writer), maybe_lost, &position),
                     CURSOR_UNKNOWN);
}

static void a_power_cut_is_no_gap_if_every_event_was_synced(void **state)
{
    struct test_log *log = *state;
    test_log_stop(log, true);
    log->config.history.sync_always = true;
    test_log_start(log);
    test_log_event(log, "t", "a");
    cut_power(log);
    expect_after_restart(log, "a");

    log->config.history.sync_always = false;
    log_writer_configure(log->writer, &log->config);
    test_log_event(log, "t", "b");
    cut_power(log);
    expect_after_restart(log, "azb?");
}

static void without_head_and_checkpoint_the_events_and_their_ids_remain(void **state)
{
    struct test_log *log = *state;
    struct event_id id = log_writer_id(log->writer, test_log_event(log, "t", "a"));
    test_log_stop(log, true);
    write_file(log, LOG_HEAD_FILE, TEXT("junk"));
    write_file(log, LOG_CHECKPOINT_FILE, TEXT(""));
    expect_after_restart(log, "a?");
    assert_true(event_id_equals(log_writer_id(log->writer, 1), id));
}

static void a_new_event_follows_every_position_that_the_head_calls_evicted(void **state)
{
    test_log_event(*state, "t", "a");
    crash_and_change_head(*state, AT_EVICTED_THROUGH, 4);
    expect_after_restart(*state, "....");
}

static void a_new_event_follows_every_position_that_the_head_calls_written(void **state)
{
    test_log_event(*state, "t", "a");
    crash_and_change_head(*state, AT_LAST, 4);
    expect_after_restart(*state, "a????");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        log_test(a_segment_cut_at_any_length_loses_its_tail_to_lost_ranges),
        log_test(a_flipped_byte_anywhere_costs_one_record_at_most),
        log_test(a_deleted_segment_is_a_lost_range_even_among_evicted_records),
        log_test(lost_ranges_outlive_the_eviction_of_what_was_around_them),
        log_test(a_whole_batch_that_was_not_committed_stays),
        log_test(a_torn_batch_is_no_gap_and_drops_an_event_together_with_its_end),
        log_test(a_power_cut_is_a_gap_and_lost_ids_are_not_reused),
        log_test(a_power_cut_is_no_gap_if_every_event_was_synced),
        log_test(without_head_and_checkpoint_the_events_and_their_ids_remain),
        log_test(a_new_event_follows_every_position_that_the_head_calls_evicted),
        log_test(a_new_event_follows_every_position_that_the_head_calls_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
