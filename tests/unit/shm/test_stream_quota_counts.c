/* Tests the workers' shared counts of streams. */
#include "shm/stream_quota_counts.h"
#include "shm/worker_load.h"
#include "shm/worker_load_layout.h"
#include "tests/unit/support/unit.h"

static uint64_t numbered_key(const struct worker_load *worker_load, uint32_t number)
{
    return stream_quota_key(worker_load, STREAM_QUOTA_SUBJECT,
                            (struct text){(char *)&number, sizeof number});
}

static void counts_are_summed_over_workers_and_cleared_with_a_slot(void **unused)
{
    (void)unused;
    enum {
        KEYS = 20000
    };
    struct worker_load *master = worker_load_create(2);
    assert_non_null(master);
    /* With a random secret, two of the 40-bit keys would be equal in one run of 5,000. */
    master->layout->key = (struct hash_key){{1, 2}};
    struct worker_load *one = worker_load_attach(worker_load_descriptor(master), 2, 0);
    struct worker_load *other = worker_load_attach(worker_load_descriptor(master), 2, 1);
    assert_true(one && other);
    for (uint32_t i = 0; i < KEYS; i++) {
        stream_quota_add(one, numbered_key(one, i));
        stream_quota_add(other, numbered_key(other, i));
        stream_quota_add(other, numbered_key(other, i));
    }
    for (uint32_t i = 0; i < KEYS; i += 2)
        stream_quota_remove(one, numbered_key(one, i));
    for (uint32_t i = 0; i < KEYS; i++)
        assert_int_equal(stream_quota_total(one, numbered_key(one, i)), 2 + i % 2);

    worker_load_add_streams(other, 7);
    assert_int_equal(worker_load_total_streams(one), 7);
    worker_load_clear_slot(master, 1);
    assert_int_equal(worker_load_total_streams(one), 0);
    assert_int_equal(stream_quota_total(one, numbered_key(one, 1)), 1);
    worker_load_destroy(one);
    worker_load_destroy(other);
    worker_load_destroy(master);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_summed_over_workers_and_cleared_with_a_slot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
