/* Reading by position: after a start from a point, from cold files, and from damaged ones. */
#include "base/util/clock.h"
#include "tests/unit/support/log_owner.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static struct segment *segment_of(const struct log_owner *owner, uint64_t position)
{
    return segment_list_find(&owner->log.writer->lists[owner->records.at[position].list_index],
                             position);
}

static void overwrite(const struct log_owner *owner, struct log_name name, uint64_t offset,
                      struct text bytes)
{
    int fd = openat(owner->log.writer->folder, name.text, O_WRONLY);
    assert_int_equal(log_file_write_at(fd, bytes, offset), 0);
    close(fd);
}

/* Publishes 600 events in a class that keeps them all, in several segments of several blocks. */
static void fill(struct log_owner *owner)
{
    owner->classes[1].max_bytes = 256 << 10;
    log_writer_configure(owner->log.writer, &owner->log.config);
    for (int i = 0; i < 600; i++)
        log_owner_publish(owner, "all/1");
}

/* Counts the positions that a new reader finds damaged. Each other one must be an event. */
static size_t count_damaged(struct log_owner *owner, uint64_t *suspect)
{
    struct log_reader *reader = test_log_reader(&owner->log);
    size_t damaged = 0;
    for (uint64_t position = 1; position <= log_reader_committed(reader); position++) {
        struct log_entry entry;
        enum log_step step = log_reader_read(reader, position, &entry);
        damaged += step == LOG_DAMAGED;
        if (step != LOG_DAMAGED) {
            assert_int_equal(step, LOG_ENTRY);
            assert_int_equal(strtoull(entry.wire.bytes + strlen("data: <"), NULL, 10), position);
        }
    }
    *suspect = log_reader_take_suspect(reader);
    log_reader_close(reader);
    return damaged;
}

static void a_start_from_a_point_reads_only_the_tail(void **state)
{
    struct log_owner *owner = *state;
    fill(owner);
    log_owner_save(owner);
    log_owner_publish(owner, "all/1");
    log_owner_publish(owner, "plain/1");
    /* A start that read the first segment would notice this. */
    overwrite(owner, segment_name(segment_of(owner, 1)), 20, TEXT("junk"));
    log_owner_crash(owner, false);
    assert_true(owner->was_resumed);
    assert_int_equal(owner->commits, 2);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 602);
    assert_int_equal(owner->log.writer->shared->lost_ranges_through, 0);
    uint64_t suspect;
    assert_int_equal(count_damaged(owner, &suspect), 1);
    assert_int_equal(suspect, 1);
}

static void missing_or_damaged_offsets_files_are_built_again(void **state)
{
    struct log_owner *owner = *state;
    fill(owner);
    log_owner_save(owner);
    struct log_name missing =
        segment_file_name(segment_of(owner, 1)->shared->file, LOG_OFFSETS_SUFFIX);
    assert_int_equal(unlinkat(owner->log.writer->folder, missing.text, 0), 0);
    overwrite(owner, segment_file_name(segment_of(owner, 600)->shared->file, LOG_OFFSETS_SUFFIX),
              30, TEXT("junk"));
    log_owner_crash(owner, false);
    assert_true(owner->was_resumed && owner->commits == 0);
    log_owner_publish(owner, "all/1");
    log_owner_check_readable(owner);
    log_owner_save(owner);
    assert_int_equal(faccessat(owner->log.writer->folder, missing.text, F_OK, 0), 0);
}

static void a_point_is_refused_if_one_of_its_segments_is_gone(void **state)
{
    struct log_owner *owner = *state;
    fill(owner);
    log_owner_save(owner);
    const struct segment *segment = segment_of(owner, 300);
    uint64_t lost = segment->shared->last - segment->shared->file.first + 1;
    assert_int_equal(unlinkat(owner->log.writer->folder, segment_name(segment).text, 0), 0);
    log_owner_crash(owner, false);
    assert_false(owner->was_resumed);
    uint64_t suspect;
    assert_int_equal(count_damaged(owner, &suspect), lost);
}

static void damage_costs_only_its_records_and_is_repaired_into_a_lost_range(void **state)
{
    struct log_owner *owner = *state;
    static const char zeros[8192];
    fill(owner);
    overwrite(owner, segment_name(segment_of(owner, 300)), 1000,
              (struct text){zeros, sizeof zeros});
    uint64_t suspect;
    size_t damaged = count_damaged(owner, &suspect);
    assert_in_range(damaged, sizeof zeros / 170, sizeof zeros / 100);

    log_writer_suspect(owner->log.writer, suspect);
    assert_int_equal(log_owner_compact(owner), 2); /* a check, and a copy */
    for (int round = 0; round < 3; round++) {
        struct log_lost_range range;
        assert_true(log_shared_next_lost_range(owner->log.writer->shared, 0, &range));
        assert_int_equal(range.last - range.first + 1, damaged);
        assert_int_equal(count_damaged(owner, &suspect), damaged);
        assert_int_equal(suspect, 0);
        log_owner_crash(owner, round > 0);
    }
}

static void a_file_that_is_cut_or_removed_under_a_reader_is_damage(void **state)
{
    struct log_owner *owner = *state;
    fill(owner);
    const struct segment *first = segment_of(owner, 1);
    const struct segment *second = segment_of(owner, first->shared->last + 1);
    uint64_t lost = second->shared->last;
    int fd = openat(owner->log.writer->folder, segment_name(first).text, O_WRONLY | O_TRUNC);
    close(fd);
    assert_int_equal(unlinkat(owner->log.writer->folder, segment_name(second).text, 0), 0);
    uint64_t suspect;
    assert_int_equal(count_damaged(owner, &suspect), lost);
    log_writer_suspect(owner->log.writer, 1);
    log_writer_suspect(owner->log.writer, lost);
    log_owner_compact(owner);
    log_owner_crash(owner, false);
    assert_true(owner->was_resumed);
    assert_int_equal(count_damaged(owner, &suspect), lost);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 600 - lost);
}

static void a_segment_whose_sync_failed_is_written_again(void **state)
{
    struct log_owner *owner = *state;
    struct buffer names = {0};
    log_owner_publish(owner, "plain/1");
    log_writer_take_unsynced(owner->log.writer, true, &names);
    log_writer_sync_failed(owner->log.writer, buffer_text(&names));
    buffer_free(&names);
    assert_int_equal(log_owner_compact(owner), 1);
    assert_int_equal(segment_of(owner, 1)->shared->file.generation, 1);
    log_owner_publish(owner, "plain/1");
    log_owner_crash(owner, false);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 2);
    log_owner_check_readable(owner);
}

static void binary_data_cannot_forge_a_record(void **state)
{
    struct test_log *log = *state;
    struct buffer forged = {0};
    struct record inner = {.kind = RECORD_EVENT,
                           .position = 2,
                           .previous = 1,
                           .topics = TEXT("t"),
                           .time_us = clock_wall_us()};
    size_t start = record_begin(&forged, &inner);
    buffer_append_text(&forged, TEXT("data: F\n\n"));
    record_end(&forged, start);
    struct record outer = {.kind = RECORD_EVENT, .topics = TEXT("t"), .is_binary = true};
    test_log_append(log, outer, TEXT_ABSENT, buffer_text(&forged));
    test_log_event(log, "t", "b");
    struct log_entry entry;
    assert_int_equal(log_writer_read(log->writer, 1, &entry), LOG_ENTRY);
    assert_true(entry.record->is_binary && text_equals(entry.wire, buffer_text(&forged)));
    buffer_free(&forged);

    /* Without the headers of the file and of the outer record, a search reaches the data. */
    static const char zeros[LOG_FILE_HEADER_BYTES + 4];
    int fd =
        openat(log->writer->folder, segment_name(log->writer->lists[0].segments[0]).text, O_WRONLY);
    assert_int_equal(log_file_write_at(fd, (struct text){zeros, sizeof zeros}, 0), 0);
    close(fd);
    test_log_stop(log, false);
    test_log_start(log);
    assert_string_equal(test_log_story(log), "?b");
}

static void a_cold_read_asks_to_be_retried_and_then_succeeds(void **state)
{
    struct test_log *log = *state;
    test_log_remove(log);
    test_log_prepare(log);
    rmdir(log->path);
    strcpy(log->path, "/var/tmp/sse-broker-test-XXXXXX"); /* on a disk */
    assert_non_null(mkdtemp(log->path));
    test_log_start(log);
    test_log_event(log, "t", "a");
    int fd =
        openat(log->writer->folder, segment_name(log->writer->lists[0].segments[0]).text, O_RDONLY);
    struct log_entry entry;
    enum log_step step = LOG_ENTRY;
    struct log_reader *reader = NULL;
    /* A fast disk can answer before the kernel gives up, so this takes several tries. */
    for (int i = 0; i < 50 && step == LOG_ENTRY; i++) {
        log_reader_close(reader);
        reader = test_log_reader(log);
        assert_int_equal(fdatasync(fd), 0);
        assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
        step = log_reader_read(reader, 1, &entry);
    }
    bool was_cold = step == LOG_RETRY && errno == EAGAIN;
    for (int i = 0; i < 10000 && step == LOG_RETRY; i++) {
        usleep(1000);
        step = log_reader_read(reader, 1, &entry);
    }
    assert_int_equal(step, LOG_ENTRY);
    close(fd);
    log_reader_close(reader);
    if (!was_cold)
        skip(); /* this file system has only blocking reads */
}

static void following_reads_no_file_and_skips_evicted_runs_at_once(void **state)
{
    struct test_log *log = *state;
    test_log_event(log, "t", "before the reader");
    struct log_reader *reader = test_log_reader(log);
    struct log_entry entry;
    assert_int_equal(log_reader_follow(reader, &entry), LOG_END);
    for (int i = 0; i < 100; i++)
        test_log_event(log, "t", "x");
    test_log_expire(log);
    test_log_lost_range(log);
    uint64_t last = test_log_event(log, "t", "y");
    const struct segment *segment = log->writer->lists[0].segments[0];
    assert_int_equal(unlinkat(log->writer->folder, segment_name(segment).text, 0), 0);

    assert_int_equal(log_reader_follow(reader, &entry), LOG_SKIPPED);
    assert_int_equal(log_reader_followed(reader), 101);
    assert_int_equal(log_reader_follow(reader, &entry), LOG_DAMAGED);
    assert_int_equal(log_reader_follow(reader, &entry), LOG_ENTRY);
    assert_int_equal(entry.position, last);
    assert_int_equal(log_reader_follow(reader, &entry), LOG_END);
    log_reader_close(reader);
}

static void an_event_stamped_ahead_does_not_suspend_max_age(void **state)
{
    struct log_owner *owner = *state;
    struct log_writer *writer = owner->log.writer;
    uint64_t now_us = clock_wall_us();
    uint64_t max_age_us = owner->log.config.history.max_age_ms * 1000;
    struct record record = {
        .kind = RECORD_EVENT, .topics = TEXT("t"), .time_us = now_us + 3600000000};
    assert_int_equal(log_writer_append(writer, &record, TEXT_ABSENT, TEXT("x")), 0);
    assert_true(log_writer_write(writer) == 0 && log_writer_commit(writer) == 0);
    log_owner_publish(owner, "t");
    log_owner_save(owner);
    log_owner_crash(owner, false);
    test_log_trim(&owner->log, now_us + max_age_us - 1);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 2);
    test_log_trim(&owner->log, clock_wall_us() + max_age_us);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 0);
}

static void lost_ranges_join_in_any_order_and_stop_being_recent(void **state)
{
    struct test_log *log = *state;
    for (int i = 0; i < 20; i++)
        test_log_event(log, "t", "x");
    uint64_t now_ms = clock_wall_ms();
    uint64_t old_ms = now_ms - log->config.history.max_age_ms - 1;
    const struct log_lost_range added[] = {
        {15, 16, now_ms}, {2, 3, old_ms}, {10, 11, now_ms}, {12, 14, now_ms}, {3, 3, now_ms}};
    for (size_t i = 0; i < COUNT_OF(added); i++)
        log_shared_add_lost_range(log->writer->shared, added[i]);
    test_log_stop(log, true);
    test_log_start(log);
    struct log_reader *reader = test_log_reader(log);
    uint64_t first;
    uint64_t last;
    assert_true(log_reader_next_lost_range(reader, 0, &first, &last) && first == 2 && last == 3);
    assert_true(log_reader_next_recent_lost_range(reader, 0, &first, &last) && first == 10 &&
                last == 16);
    assert_false(log_reader_next_lost_range(reader, 16, &first, &last));
    log_reader_close(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        owner_test(a_start_from_a_point_reads_only_the_tail),
        owner_test(missing_or_damaged_offsets_files_are_built_again),
        owner_test(a_point_is_refused_if_one_of_its_segments_is_gone),
        owner_test(damage_costs_only_its_records_and_is_repaired_into_a_lost_range),
        owner_test(a_file_that_is_cut_or_removed_under_a_reader_is_damage),
        owner_test(a_segment_whose_sync_failed_is_written_again),
        log_test(binary_data_cannot_forge_a_record),
        log_test(a_cold_read_asks_to_be_retried_and_then_succeeds),
        log_test(following_reads_no_file_and_skips_evicted_runs_at_once),
        owner_test(an_event_stamped_ahead_does_not_suspend_max_age),
        log_test(lost_ranges_join_in_any_order_and_stop_being_recent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
