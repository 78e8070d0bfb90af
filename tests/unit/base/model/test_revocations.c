/* Tests the table of revocations against a plain list, and its cursors, sweep and bounds. */
#include "base/model/revocations.h"
#include "broker/cluster/entry_codec.h"
#include "broker/publish/revocation_record.h"
#include "tests/unit/support/unit.h"

#include <stdlib.h>

static struct revocations table;

static int set_up(void **state)
{
    (void)state;
    return revocations_init(&table, 1000) ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    revocations_free(&table);
    return 0;
}

static struct text subject_of(const uint64_t *number)
{
    return (struct text){(const char *)number, sizeof *number};
}

static enum revocation_result add(uint64_t subject, uint64_t issued_by_us, uint64_t until_ms,
                                  uint64_t now_ms)
{
    struct revocation revocation = {subject_of(&subject), issued_by_us, until_ms};
    return revocations_add(&table, &revocation, now_ms);
}

static void the_table_and_its_copy_answer_like_a_list_of_every_revocation(void **state)
{
    (void)state;
    enum {
        STEPS = 2000,
        SUBJECTS = 8
    };
    static struct {
        uint64_t subject, until_ms;
    } given[STEPS];
    struct revocations copy;
    struct revocation_cursor cursor = {0};
    assert_true(revocations_init(&copy, SIZE_MAX));
    revocation_cursor_open(&cursor, &table);
    uint64_t seed = first_seed();
    for (uint64_t now = 0; now < STEPS; now++) {
        given[now].subject = random_below(&seed, SUBJECTS);
        given[now].until_ms = now + random_below(&seed, 100);
        assert_int_not_equal(add(given[now].subject, now, given[now].until_ms, now),
                             REVOCATION_NO_ROOM);
        if (random_below(&seed, 10) != 0)
            continue;
        for (const struct revocation *next; (next = revocation_cursor_next(&cursor));) {
            struct revocation copied = *next;
            revocations_add(&copy, &copied, now);
        }
        for (uint64_t subject = 0; subject < SUBJECTS; subject++) {
            uint64_t issued = now - random_below(&seed, (uint32_t)min_u64(now, 100) + 1);
            bool refused = false;
            for (uint64_t at = issued; at <= now; at++)
                refused |= given[at].subject == subject && now < given[at].until_ms;
            assert_int_equal(revocations_refuse(&table, subject_of(&subject), issued, now),
                             refused);
            assert_int_equal(revocations_refuse(&copy, subject_of(&subject), issued, now), refused);
        }
    }
    revocations_free(&copy);
    revocations_free(&table);
    assert_null(revocation_cursor_next(&cursor));
}

static void ever_shorter_revocations_of_one_subject_are_merged_and_none_is_lost(void **state)
{
    (void)state;
    const uint64_t subject = 1;
    for (uint64_t i = 0; i < 100; i++)
        assert_int_equal(add(subject, i, 1000 - i, 0), REVOCATION_NEW);
    assert_int_equal(table.table.count, REVOCATIONS_PER_SUBJECT);
    for (uint64_t i = 0; i < 100; i++)
        assert_true(revocations_refuse(&table, subject_of(&subject), i, 999 - i));
    assert_false(revocations_refuse(&table, subject_of(&subject), 100, 0));
}

static void a_full_table_still_extends_and_is_swept_within_the_budget(void **state)
{
    (void)state;
    for (uint64_t subject = 0; subject < 1000; subject++)
        assert_int_equal(add(subject, 1, 10, 0), REVOCATION_NEW);
    assert_int_equal(add(1000, 1, 10, 0), REVOCATION_NO_ROOM);
    assert_int_equal(add(5, 1, 10, 0), REVOCATION_KNOWN);
    assert_int_equal(add(5, 2, 20, 0), REVOCATION_NEW);
    for (int i = 0; i < 12; i++) {
        size_t before = table.table.count;
        revocations_sweep(&table, 10, 100);
        assert_in_range(before - table.table.count, 0, 100);
    }
    assert_int_equal(table.table.count, 1);
}

static void adding_alone_removes_expired_revocations(void **state)
{
    (void)state;
    for (uint64_t now = 0; now < 10000; now++)
        assert_int_equal(add(now, 1, now + 10, now), REVOCATION_NEW);
    assert_in_range(table.table.count, 10, 30);
}

static void the_state_file_keeps_microseconds_and_reads_whole_seconds(void **state)
{
    (void)state;
    struct record old = {.topics = TEXT("u"), .time_us = 5000000, .duration_ms = 700};
    struct revocation revocation = revocation_from_record(&old);
    assert_int_equal(revocation.issued_by_us, 5999999);
    assert_int_equal(revocation.until_ms, 5700);
    struct record again = revocation_to_record(&revocation);
    assert_true(again.time_us == old.time_us && again.duration_ms == old.duration_ms);

    for (uint64_t time_us = 5000000; time_us < 5000003; time_us++) {
        struct record record = revocation_to_record(&(struct revocation){TEXT("u"), time_us, 9000});
        revocation = revocation_from_record(&record);
        assert_in_range(revocation.issued_by_us, time_us, time_us + 1);
        assert_int_equal(revocation.until_ms, 9000);
    }
}

static void a_cluster_entry_adds_microseconds_after_the_fields_of_release_1(void **state)
{
    (void)state;
    struct buffer body = {0};
    struct revocation decoded;
    uint64_t node_id;
    cluster_encode_revocation(&body, 1, &(struct revocation){TEXT("u"), 5000123, 9000});
    assert_true(cluster_decode_revocation(buffer_text(&body), &node_id, &decoded));
    assert_int_equal(decoded.issued_by_us, 5000123);
    body.length -= sizeof(uint32_t);
    assert_true(cluster_decode_revocation(buffer_text(&body), &node_id, &decoded));
    assert_int_equal(decoded.issued_by_us, 5999999);
    assert_int_equal(decoded.until_ms, 9000);
    buffer_free(&body);
}

#define TABLE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(the_table_and_its_copy_answer_like_a_list_of_every_revocation),
        TABLE_TEST(ever_shorter_revocations_of_one_subject_are_merged_and_none_is_lost),
        TABLE_TEST(a_full_table_still_extends_and_is_swept_within_the_budget),
        TABLE_TEST(adding_alone_removes_expired_revocations),
        cmocka_unit_test(the_state_file_keeps_microseconds_and_reads_whole_seconds),
        cmocka_unit_test(a_cluster_entry_adds_microseconds_after_the_fields_of_release_1),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
