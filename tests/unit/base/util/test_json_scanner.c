/* Tests the JSON scanner. */
#include "base/util/json_scanner.h"
#include "tests/unit/support/unit.h"

#include <stdlib.h>

/* Scans a copy of exactly the text's size, so that ASan detects any read past the end. */
static bool is_json(struct text text)
{
    char *copy = malloc(max_u64(text.length, 1));
    assert_non_null(copy);
    struct json_scanner scanner =
        json_scan_start((struct text){memcpy(copy, text.bytes, text.length), text.length});
    struct json_value value;
    bool is_valid = json_scan_value(&scanner, &value) && json_scan_is_at_end(&scanner);
    free(copy);
    return is_valid;
}

static void every_byte_is_judged_at_every_place_in_a_long_string(void **state)
{
    (void)state;
    for (int byte = 0; byte < 256; byte++) {
        for (size_t at = 1; at < 20; at++) {
            char string[] = "\"xxxxxxxxxxxxxxxxxxxxxxxx\"";
            string[at] = (char)byte;
            assert_int_equal(is_json((struct text){string, sizeof string - 1}),
                             byte >= 0x20 && byte < 0x80 && byte != '"' && byte != '\\');
        }
    }
}

static void every_form_of_json_is_accepted(void **state)
{
    (void)state;
    static const char *const valid[] = {
        "0",
        "-0",
        "19.99",
        "1234567890123456789012345",
        "1e400",
        "-1.5E-3",
        "true",
        "false",
        "null",
        "\"\"",
        "\"\\\"\\\\\\/\\b\\f\\n\\r\\t\\uABcd\"",
        "\"\xc3\xa9\xf0\x9f\x98\x80\x7f\"",
        "[]",
        "{}",
        " [ 1 , [ ] , { } ]\r",
        "{\"a\":{\"b\":[{}]},\"\":0}",
    };
    for (size_t i = 0; i < COUNT_OF(valid); i++)
        if (!is_json(text_from(valid[i])))
            fail_msg("refused %s", valid[i]);
}

static void what_only_resembles_json_is_refused(void **state)
{
    (void)state;
    static const char *const invalid[] = {
        "",
        "01",
        "+1",
        "1.",
        ".5",
        "1e",
        "-",
        "NaN",
        "tru",
        "True",
        "'a'",
        "\"a\tb\"",
        "\"\\x\"",
        "\"\\u12g4\"",
        "\"\xff\"",
        "\"\xc0\x80\"",
        "\"\xed\xa0\x80\"",
        "[1,]",
        "[,1]",
        "[1 2]",
        "[1}",
        "{\"a\":1]",
        "{\"a\"}",
        "{\"a\":}",
        "{a:1}",
        "{\"a\":1,}",
        "{1:2}",
        "1 2",
        "[]]",
    };
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        if (is_json(text_from(invalid[i])))
            fail_msg("accepted %s", invalid[i]);
    assert_false(is_json(TEXT("\"\\\0\"")));
}

static void no_beginning_of_an_object_is_json(void **state)
{
    (void)state;
    struct text whole = TEXT("{\"a\\u00e9\":[1.5e+3,true,null,\"\xc3\xa9\\n\"],\"b\":{}}");
    for (size_t length = 0; length <= whole.length; length++)
        assert_int_equal(is_json((struct text){whole.bytes, length}), length == whole.length);
}

static void nesting_is_accepted_up_to_the_bound(void **state)
{
    (void)state;
    char text[2 * (JSON_SCAN_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_true(is_json((struct text){text + 1, sizeof text - 2}));
    assert_false(is_json((struct text){text, sizeof text}));
}

static void escapes_become_utf8(void **state)
{
    (void)state;
    char storage[64], *decode_space = storage;
    struct text out;
    assert_true(json_scan_decode_string(
        TEXT("\"a\\u0000\\n\\/\\u007f\\u0080\\u07FF\\u0800\\uffff\\ud83d\\ude00\""), &decode_space,
        &out));
    assert_text_equal(out,
                      TEXT("a\0\n/\x7f\xc2\x80\xdf\xbf\xe0\xa0\x80\xef\xbf\xbf\xf0\x9f\x98\x80"));
    assert_ptr_equal(decode_space, storage + out.length);
}

static void half_a_surrogate_pair_is_refused(void **state)
{
    (void)state;
    static const char *const halves[] = {"\"\\ud83d\"", "\"\\ude00\"", "\"\\ud83dx\"",
                                         "\"\\ud83d\\n\"", "\"\\ud83d\\u0041\""};
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        char storage[32], *decode_space = storage;
        struct text out;
        assert_false(json_scan_decode_string(text_from(halves[i]), &decode_space, &out));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_json_is_accepted),
        cmocka_unit_test(every_byte_is_judged_at_every_place_in_a_long_string),
        cmocka_unit_test(what_only_resembles_json_is_refused),
        cmocka_unit_test(no_beginning_of_an_object_is_json),
        cmocka_unit_test(nesting_is_accepted_up_to_the_bound),
        cmocka_unit_test(escapes_become_utf8),
        cmocka_unit_test(half_a_surrogate_pair_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
