/* Tests UTF-8 validation and JSON escaping. */
#include "base/util/buffer.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(utf8_and_json_escaping_agree_with_jansson),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
