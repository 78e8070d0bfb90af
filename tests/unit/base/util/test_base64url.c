/* Tests base64url: known values, round trips, and that each value has only one encoding. */
#include "base/util/base64url.h"
#include "tests/unit/support/unit.h"

#include <stdlib.h>

static void known_values_encode_without_padding(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"", ""}, {"f", "Zg"}, {"fo", "Zm8"}, {"foo", "Zm9v"}, {"\xfb\xff\xbe", "-_--"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        struct buffer out = {0};
        base64url_append(&out, text_from(pairs[i][0]));
        assert_true(text_equals(buffer_text(&out), text_from(pairs[i][1])));
        buffer_free(&out);
    }
}

static void any_bytes_survive_a_round_trip(void **state)
{
    (void)state;
    uint64_t seed = first_seed();
    char bytes[300];
    for (size_t length = 0; length < sizeof bytes; length++) {
        for (size_t i = 0; i < length; i++)
            bytes[i] = (char)random_below(&seed, 256);
        struct buffer encoded = {0}, decoded = {0};
        base64url_append(&encoded, (struct text){bytes, length});
        assert_true(base64url_decode(&decoded, buffer_text(&encoded)));
        assert_true(text_equals(buffer_text(&decoded), (struct text){bytes, length}));
        buffer_free(&encoded);
        buffer_free(&decoded);
    }
}

static void other_spellings_are_refused(void **state)
{
    (void)state;
    static const char *const spellings[] = {"Zg==", "Zh", "Zm9", "A", "Zm9vA", "+/++", "Zm 9v"};
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_false(base64url_decode(&out, text_from(spellings[i])));
    assert_int_equal(out.length, 0);
    buffer_free(&out);
}

static void lenient_decoding_takes_padding_and_both_alphabets(void **state)
{
    (void)state;
    static const char *const spellings[] = {"-_8", "-_8=", "+/8", "+/8="};
    struct buffer out = {0};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        assert_true(base64url_decode_lenient(&out, text_from(spellings[i])));
        assert_true(text_equals(buffer_text(&out), TEXT("\xfb\xff")));
        buffer_clear(&out);
    }
    assert_false(base64url_decode_lenient(&out, TEXT("Zg==Zg==")));
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_values_encode_without_padding),
        cmocka_unit_test(any_bytes_survive_a_round_trip),
        cmocka_unit_test(other_spellings_are_refused),
        cmocka_unit_test(lenient_decoding_takes_padding_and_both_alphabets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
