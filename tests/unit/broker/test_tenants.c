/* Tests the tenants' patterns, the table of rates, and the ranking of the largest tenants. */
#include "base/model/tenant.h"
#include "broker/quotas/rate_table.h"
#include "broker/topics/tenants/ranking.h"
#include "tests/unit/support/unit.h"

#define SECOND_US UINT64_C(1000000)

static void a_selector_has_a_tenant_only_if_it_lies_within_one(void **unused)
{
    (void)unused;
    static const char *const cases[][3] = {
        {"org/{tenant}/*", "org/a/x", "a"},   {"org/{tenant}/*", "org/ab/x/y", "ab"},
        {"org/{tenant}/*", "org/a/*", "a"},   {"org/{tenant}/*", "org/a/", "a"},
        {"org/{tenant}/*", "org/a", NULL},    {"org/{tenant}/*", "org/*", NULL},
        {"org/{tenant}/*", "org//x", NULL},   {"org/{tenant}/*", "orgs/a/x", NULL},
        {"org/{tenant}/*", "*", NULL},        {"{tenant}/*", "a/x", "a"},
        {"team-{tenant}/*", "team-a/x", "a"}, {"team-{tenant}/*", "team-/x", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text pattern = text_from(cases[i][0]);
        assert_null(tenant_pattern_error(pattern));
        struct text tenant = tenant_of(tenant_pattern_prefix(pattern), text_from(cases[i][1]));
        assert_int_equal(tenant.bytes != NULL, cases[i][2] != NULL);
        assert_true(!cases[i][2] || !tenant.bytes || text_equals(tenant, text_from(cases[i][2])));
    }
}

static uint64_t take_all(struct rate_table *table, uint64_t name, uint64_t rate, uint64_t now_us)
{
    uint64_t taken = 0;
    for (; rate_table_allows(table, name, rate, now_us); taken++)
        assert_true(rate_table_charge(table, name, rate, now_us));
    return taken;
}

static void a_name_gets_a_burst_of_one_second_and_then_its_rate(void **unused)
{
    (void)unused;
    static const uint64_t rates[] = {1, 3, 200, 7000};
    struct rate_table table;
    rate_table_init(&table);
    for (size_t name = 0; name < COUNT_OF(rates); name++) {
        uint64_t rate = rates[name], taken = 0;
        assert_int_equal(take_all(&table, name, rate, SECOND_US), rate);
        for (uint64_t now_us = SECOND_US; now_us <= 11 * SECOND_US; now_us += 1000)
            taken += take_all(&table, name, rate, now_us);
        assert_int_equal(taken, 10 * rate);
        assert_int_equal(take_all(&table, name, rate, 60 * SECOND_US), rate);
    }
    rate_table_free(&table);
}

static void the_rate_table_is_bounded_and_forgets_idle_names(void **unused)
{
    (void)unused;
    struct rate_table table;
    rate_table_init(&table);
    for (uint64_t name = 0; name < RATE_TABLE_MAX_NAMES + 1000; name++)
        assert_true(rate_table_charge(&table, name, 1, SECOND_US));
    assert_int_equal(table.by_hash.count, RATE_TABLE_MAX_NAMES);
    for (uint64_t i = 0; i < RATE_TABLE_MAX_NAMES; i++)
        assert_true(rate_table_charge(&table, 0, 1000000, 2 * SECOND_US));
    assert_int_equal(table.by_hash.count, 1);
    rate_table_free(&table);
}

static uint64_t largest(const struct ranking *ranking, unsigned list_index)
{
    uint64_t number;
    assert_true(text_to_u64(ranking_largest(ranking, list_index), &number));
    return number;
}

static void set_size(struct ranking *ranking, unsigned list_index, uint64_t tenant, uint64_t size)
{
    char digits[DECIMAL_BYTES];
    ranking_set(ranking, list_index, text_decimal(tenant, digits), size);
}

static void the_ranking_knows_the_largest_tenant_after_random_changes(void **unused)
{
    (void)unused;
    struct ranking ranking = {0};
    uint64_t sizes[2][100] = {{0}}, seed = first_seed();
    for (int step = 0; step < 20000; step++) {
        unsigned list = (unsigned)random_below(&seed, 2);
        uint64_t tenant = step % 3 == 0 && ranking_largest(&ranking, list).bytes
                              ? largest(&ranking, list)
                              : random_below(&seed, COUNT_OF(sizes[0]));
        sizes[list][tenant] = random_below(&seed, 4) == 0 ? 0 : random_below(&seed, 1000);
        set_size(&ranking, list, tenant, sizes[list][tenant]);
        uint64_t most = 0;
        for (size_t i = 0; i < COUNT_OF(sizes[0]); i++)
            most = max_u64(most, sizes[list][i]);
        if (most > 0)
            assert_int_equal(sizes[list][largest(&ranking, list)], most);
        else
            assert_null(ranking_largest(&ranking, list).bytes);
    }
    assert_false(ranking.is_partial);
    ranking_clear(&ranking);
}

static void a_full_ranking_stays_bounded_and_still_takes_a_large_tenant(void **unused)
{
    (void)unused;
    struct ranking ranking = {0};
    uint64_t seed = 1;
    for (uint64_t tenant = 1; tenant < 200000; tenant++)
        set_size(&ranking, 0, tenant, 1 + random_below(&seed, 1000));
    assert_true(ranking.is_partial && ranking.bytes <= RANKING_MAX_BYTES);
    set_size(&ranking, 0, 0, 2000);
    set_size(&ranking, 1, 7, 1);
    assert_int_equal(largest(&ranking, 0), 0);
    assert_int_equal(largest(&ranking, 1), 7);
    ranking_clear(&ranking);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_selector_has_a_tenant_only_if_it_lies_within_one),
        cmocka_unit_test(a_name_gets_a_burst_of_one_second_and_then_its_rate),
        cmocka_unit_test(the_rate_table_is_bounded_and_forgets_idle_names),
        cmocka_unit_test(the_ranking_knows_the_largest_tenant_after_random_changes),
        cmocka_unit_test(a_full_ranking_stays_bounded_and_still_takes_a_large_tenant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
