/* Single behaviours of the topic table: deletions, max_events, timers, keys, rates and rebuilds. */
#include "shm/log/files.h"
#include "tests/unit/broker/table_fixture.h"

#include <fcntl.h>
#include <stdio.h>

static void a_wildcard_deletion_hides_at_once_and_counts_in_slices(void **state)
{
    struct fixture *f = *state;
    char name[16];
    for (int i = 0; i < 2000; i++) {
        (void)snprintf(name, sizeof name, "x/%d", i);
        publish(f, name, (struct record){0});
    }
    uint64_t deletion = publish(f, "x/*", (struct record){.kind = RECORD_DELETE});
    assert_int_equal(row_of(f, "x/999").events, 0);
    assert_int_equal(loss_of(f, "*", 0).erased, deletion - 1);
    publish(f, "x/999", (struct record){0});
    turn_until(f, log_writer_usage(f->log.writer).events <= 2000);
    assert_true(log_writer_usage(f->log.writer).events > 1000);
    turn_until(f, f->deleted_through == deletion);
    assert_int_equal(f->deleted_topics, 2000);
    assert_int_equal(log_writer_usage(f->log.writer).events, 1);
    assert_int_equal(row_of(f, "x/999").events, 1);
}

static void a_lowered_max_events_reaches_topics_that_are_silent(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i < 500; i++)
        publish(f, "a/0", (struct record){0});
    f->classes[RECENT].max_events = 2;
    topic_table_configure(f->table, &f->log.config);
    turn_until(f, row_of(f, "a/0").events == 2);
    assert_int_equal(loss_of(f, "a/*", 0).trimmed, 498);
    assert_int_equal(log_writer_usage(f->log.writer).events, 2);
}

static void a_forgotten_topic_gives_a_gap_only_to_an_old_cursor(void **state)
{
    struct fixture *f = *state;
    uint64_t position = publish(f, "x/1", (struct record){0});
    test_log_expire(&f->log);
    assert_int_equal(loss_of(f, "x/1", 0).evicted, position);
    assert_int_equal(loss_of(f, "x/2", 0).evicted, 0);
    f->log.config.history.forget_after_ms = 1;
    topic_table_configure(f->table, &f->log.config);
    turn_until(f, row_of(f, "x/1").created == 0 && loss_of(f, "x/*", 0).evicted == 0);
    uint64_t created = publish(f, "x/1", (struct record){0});
    assert_int_equal(row_of(f, "x/1").created, created);
    for (int i = 0; i < 2; i++) {
        struct topic_loss loss = loss_of(f, i ? "x/*" : "x/1", 0);
        assert_true(loss.evicted == 0 && loss.uncertain == 0 && loss.forgotten == position);
    }
    assert_int_equal(loss_of(f, "x/1", position).forgotten, 0);
}

static void timers_fire_in_order_after_eviction_and_a_restart(void **state)
{
    struct fixture *f = *state;
    publish(f, "x/ttl", (struct record){.ttl_ms = 60});
    publish(f, "x/later", (struct record){.duration_ms = 3600000});
    publish(f, "x/touched", (struct record){.kind = RECORD_TOUCH, .duration_ms = 20});
    publish(f, "x/ended", (struct record){.duration_ms = 10});
    publish(f, "x/ended", (struct record){.kind = RECORD_END});
    publish(f, "x/unknown", (struct record){.kind = RECORD_TOUCH});
    uint64_t ttl_due_ms = row_of(f, "x/ttl").timer_ms,
             touch_due_ms = row_of(f, "x/touched").timer_ms;
    test_log_expire(&f->log);
    stop(f, true);
    start(f);
    assert_int_equal(topic_table_finish_timers(f->table), 2);
    assert_int_equal(row_of(f, "x/unknown").created, 0);
    struct text expected = touch_due_ms <= ttl_due_ms ? TEXT("x/touched:finish x/ttl:ttl ")
                                                      : TEXT("x/ttl:ttl x/touched:finish ");
    turn_until(f, f->expired.length >= expected.length);
    /* Nothing here acts on a timer, so on a slow machine the first may have fired again. */
    assert_text_equal(((struct text){f->expired.bytes, expected.length}), expected);
}

static uint64_t find_key(struct fixture *f, uint64_t now_us)
{
    struct idempotency_match match;
    assert_int_equal(topic_table_find_key(f->table, TEXT("k"), now_us, &match), 0);
    assert_true(match.position == 0 || match.digest == UINT64_MAX);
    return match.position;
}

static void a_key_lasts_ten_minutes_or_until_its_event_is_deleted(void **state)
{
    struct fixture *f = *state;
    uint64_t now_us = clock_wall_us(), end_us = now_us + IDEMPOTENCY_WINDOW_MS * UINT64_C(1000);
    struct record record = {.key = TEXT("k"), .digest = UINT64_MAX, .time_us = now_us};
    uint64_t position = publish(f, "x/1\nx/2", record);
    stop(f, true);
    start(f);
    assert_int_equal(find_key(f, end_us - 1000), position);
    assert_int_equal(find_key(f, end_us), 0);
    publish(f, "x/1", (struct record){.kind = RECORD_DELETE});
    assert_int_equal(find_key(f, now_us), position);
    publish(f, "x/*", (struct record){.kind = RECORD_DELETE});
    assert_int_equal(find_key(f, now_us), 0);
}

static void a_steady_rate_is_accurate_at_any_moment_and_decays(void **state)
{
    struct fixture *f = *state;
    uint64_t start_ms = clock_wall_ms() / 5000 * 5000 - 60000, now_ms = start_ms;
    struct topic_row row = {0};
    for (; now_ms < start_ms + 23000; now_ms += 10) {
        publish(f, "x", (struct record){.time_us = now_ms * 1000});
        row = row_of(f, "x");
        if (now_ms >= start_ms + 5000)
            assert_float_equal(topic_row_rate(&row, now_ms), 100, 0.5);
    }
    assert_float_equal(topic_row_rate(&row, now_ms + 2000), 60, 0.5);
    assert_true(topic_row_rate(&row, now_ms + 10000) == 0);
}

static void a_late_event_counts_and_a_clock_jump_resets_the_rate(void **state)
{
    struct fixture *f = *state;
    uint64_t start_ms = clock_wall_ms() / 5000 * 5000;
    publish(f, "x", (struct record){.time_us = start_ms * 1000});
    publish(f, "x", (struct record){.time_us = start_ms * 1000 - 1});
    struct topic_row row = row_of(f, "x");
    assert_float_equal(topic_row_rate(&row, start_ms), 0.4, 0.01);
    publish(f, "x", (struct record){.time_us = (start_ms - 3600000) * 1000});
    row = row_of(f, "x");
    assert_float_equal(topic_row_rate(&row, start_ms - 3600000), 0.2, 0.01);
}

/* Inverts a byte in the middle of the first segment of a topic's class. */
static void flip_middle_byte(struct fixture *f, const char *topic)
{
    struct segment_file file = {.list_index = log_writer_list_for(f->log.writer, text_from(topic)),
                                .first = 1};
    int fd = openat(log_writer_folder(f->log.writer),
                    segment_file_name(file, LOG_SEGMENT_SUFFIX).text, O_RDWR);
    off_t middle = lseek(fd, 0, SEEK_END) / 2;
    uint8_t byte;
    assert_int_equal(pread(fd, &byte, 1, middle), 1);
    byte = (uint8_t)~byte;
    assert_int_equal(pwrite(fd, &byte, 1, middle), 1);
    close(fd);
}

static void evicting_an_event_that_a_rebuild_gave_up_does_not_uncount_another(void **state)
{
    struct fixture *f = *state;
    uint64_t old_us = clock_wall_us() - 60000000;
    publish(f, "a/0", (struct record){.time_us = old_us});
    uint64_t unreadable = publish(f, "a/0", (struct record){.time_us = old_us});
    publish(f, "a/0", (struct record){0});
    stop(f, true);
    start(f);

    flip_middle_byte(f, "a/0");
    log_writer_give_up(f->log.writer, unreadable); /* so that the rebuild does not wait for it */
    topic_table_report_damage(f->table);
    struct topic_row row;
    /* The compactor is not polled, because it would remove the damaged record. */
    while (topic_table_get(f->table, TEXT("a/0"), &row) != 0)
        assert_int_equal(event_base_loop(f->base, EVLOOP_ONCE), 0);
    assert_int_equal(row.events, 2);
    flip_middle_byte(f, "a/0");

    test_log_trim(&f->log, old_us + f->classes[RECENT].max_age_ms * 1000);
    assert_int_equal(log_writer_usage(f->log.writer).events, 1);
    row = row_of(f, "a/0");
    assert_int_equal(row.events, 1);
    assert_int_equal(row.bytes, row.last_event_bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        table_test(a_wildcard_deletion_hides_at_once_and_counts_in_slices),
        table_test(a_lowered_max_events_reaches_topics_that_are_silent),
        table_test(a_forgotten_topic_gives_a_gap_only_to_an_old_cursor),
        table_test(timers_fire_in_order_after_eviction_and_a_restart),
        table_test(a_key_lasts_ten_minutes_or_until_its_event_is_deleted),
        table_test(a_steady_rate_is_accurate_at_any_moment_and_decays),
        table_test(a_late_event_counts_and_a_clock_jump_resets_the_rate),
        table_test(evicting_an_event_that_a_rebuild_gave_up_does_not_uncount_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
