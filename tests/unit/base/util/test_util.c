/* Tests UTF-8 validation, JSON escaping and the parsing of units. */
#include "base/util/buffer.h"
#include "base/util/units.h"
#include "tests/unit/support/unit.h"

#include <jansson.h>

static void utf8_and_json_escaping_agree_with_jansson(void **unused)
{
    (void)unused;
    static const unsigned char alphabet[] = {0,    '\n', '"',  '\\', 'a',  'a',  0x7f, 0x80, 0x8f,
                                             0x90, 0xa0, 0xbf, 0xc0, 0xc2, 0xe0, 0xed, 0xf0, 0xf4};
    struct buffer quoted = {0};
    uint64_t seed = first_seed();
    for (int round = 0; round < 50000; round++) {
        char bytes[12] = "aaaaaaaaaaa";
        struct text text = {bytes, random_below(&seed, sizeof bytes)};
        for (size_t i = random_below(&seed, sizeof bytes); i < text.length; i++)
            bytes[i] = (char)alphabet[random_below(&seed, sizeof alphabet)];
        json_t *expected = json_stringn(text.bytes, text.length);
        assert_int_equal(text_is_utf8(text), expected != NULL);

        buffer_clear(&quoted);
        buffer_append_json(&quoted, text);
        json_t *parsed =
            json_loadb(quoted.bytes, quoted.length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        assert_true(!expected || json_equal(parsed, expected));
        json_decref(parsed);
        json_decref(expected);
    }
    buffer_free(&quoted);
}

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_and_json_escaping_agree_with_jansson),
        cmocka_unit_test(quantities_need_a_number_and_a_unit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
