/* Tests the parsing and formatting of durations and sizes. */
#include "base/util/units.h"
#include "tests/unit/support/unit.h"

static void quantities_need_a_number_and_a_unit(void **unused)
{
    (void)unused;
    uint64_t value;
    assert_true(units_parse_duration(TEXT("1.5s"), &value) && value == 1500);
    assert_true(units_parse_duration(TEXT("24h"), &value) && value == 86400000);
    assert_true(units_parse_size(TEXT("64KiB"), &value) && value == 65536);
    const char *wrong[] = {"",
                           "15",
                           "s",
                           "-1s",
                           "1.s",
                           ".5s",
                           "1.2.3s",
                           "1KiB",
                           "99999999999999999d",
                           "18446744073709551s"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(units_parse_duration(text_from(wrong[i]), &value));
}

static void a_formatted_quantity_parses_to_the_same_value(void **state)
{
    (void)state;
    char text[UNITS_TEXT_BYTES];
    for (uint64_t base = 0; base < 1100; base++) {
        for (uint64_t scale = 1; scale < UINT64_C(1) << 34; scale *= base % 2 ? 10 : 16) {
            uint64_t parsed;
            units_format_size(base * scale, text);
            assert_true(units_parse_size(text_from(text), &parsed) && parsed == base * scale);
            units_format_duration(base * scale, text);
            assert_true(units_parse_duration(text_from(text), &parsed) && parsed == base * scale);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_need_a_number_and_a_unit),
        cmocka_unit_test(a_formatted_quantity_parses_to_the_same_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
