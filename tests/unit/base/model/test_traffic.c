/* Tests of the rates of the busiest names. */
#include "base/model/traffic.h"
#include "tests/unit/support/unit.h"

#define START_MS UINT64_C(1700000000000)

static struct traffic traffic;
static struct traffic_rate rates[TRAFFIC_ENTRIES];

static int reset(void **state)
{
    (void)state;
    memset(&traffic, 0, sizeof traffic);
    return 0;
}

static void a_busy_name_keeps_its_rate_in_a_flood_of_names_that_occur_once(void **state)
{
    (void)state;
    /* For 12 s, 20,000 new names a second, and 100 events a second on one name. */
    for (uint64_t i = 0; i < 240000; i++) {
        char digits[DECIMAL_BYTES];
        traffic_add(&traffic, text_decimal(i, digits), 10, START_MS + i / 20);
        if (i % 200 == 0)
            traffic_add(&traffic, TEXT("busy"), 50, START_MS + i / 20);
    }
    assert_int_equal(traffic_busiest(&traffic, START_MS + 12000, rates), TRAFFIC_ENTRIES);
    assert_true(text_equals(rates[0].name, TEXT("busy")));
    assert_in_range((uint64_t)rates[0].events, 95, 100);
    assert_in_range((uint64_t)rates[0].bytes, 4750, 5000);
    assert_true(rates[1].events < 1);
}

static void a_rate_ends_after_two_periods_or_when_the_clock_is_set_back(void **state)
{
    (void)state;
    traffic_add(&traffic, TEXT("a"), 1, START_MS);
    assert_int_equal(traffic_busiest(&traffic, START_MS + TRAFFIC_PERIOD_MS, rates), 1);
    assert_int_equal(traffic_busiest(&traffic, START_MS + 10000, rates), 0);
    assert_int_equal(traffic_busiest(&traffic, START_MS - 60000, rates), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_busy_name_keeps_its_rate_in_a_flood_of_names_that_occur_once,
                               reset),
        cmocka_unit_test_setup(a_rate_ends_after_two_periods_or_when_the_clock_is_set_back, reset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
