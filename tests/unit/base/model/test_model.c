/* Tests the SSE encoding, the matching of selectors, and the encoding of publications. */
#include "base/model/publication.h"
#include "base/model/sse_encode.h"
#include "tests/unit/support/unit.h"

static void data_is_split_at_every_kind_of_line_break(void **unused)
{
    (void)unused;
    static const char *const cases[][2] = {
        {"", "data: \nid: 1\n\n"},
        {" a\n", "data:  a\ndata: \nid: 1\n\n"},
        {"a\r\nb", "data: a\ndata: b\nid: 1\n\n"},
        {"x\revent: y", "data: x\ndata: event: y\nid: 1\n\n"},
        {"\r\r\n\r", "data: \ndata: \ndata: \ndata: \nid: 1\n\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer wire = {0};
        sse_append_event(&wire, TEXT_ABSENT, text_from(cases[i][0]), TEXT("1"));
        assert_text_equal(buffer_text(&wire), text_from(cases[i][1]));
        buffer_free(&wire);
    }
}

static void a_selector_covers_only_what_lies_wholly_within_it(void **unused)
{
    (void)unused;
    assert_true(selector_covers(TEXT("user/1/*"), TEXT("user/1/")));
    assert_true(selector_covers(TEXT("user/1/*"), TEXT("user/1/a/*")));
    assert_true(selector_covers(TEXT("*"), TEXT("*")));
    assert_false(selector_covers(TEXT("user/1/*"), TEXT("user/10/x")));
    assert_false(selector_covers(TEXT("user/1/*"), TEXT("user/1")));
    assert_false(selector_covers(TEXT("user/1/*"), TEXT("user/*")));
    assert_false(selector_covers(TEXT("user*"), TEXT("users")));
    assert_null(topic_error(TEXT("a*")));
    assert_non_null(topic_error(TEXT("a/*")));
    assert_non_null(topic_error(TEXT("a\xc2\x85")));
}

static void a_publication_distinguishes_absent_from_empty(void **unused)
{
    (void)unused;
    static struct text topics[SELECTORS_MAX];
    struct publication sent = {.topics = &TEXT("a"), .topic_count = 1, .event = TEXT("")}, got;
    for (int with_data = 0; with_data < 2; with_data++) {
        struct buffer encoded = {0};
        sent.data = with_data ? TEXT("") : TEXT_ABSENT;
        publication_encode(&sent, &encoded);
        assert_true(publication_decode(buffer_text(&encoded), &got, topics));
        assert_int_equal(got.data.bytes != NULL, with_data);
        assert_true(got.event.bytes && !got.key.bytes);
        while (encoded.length-- > 0)
            assert_false(publication_decode(buffer_text(&encoded), &got, topics));
        buffer_free(&encoded);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(data_is_split_at_every_kind_of_line_break),
        cmocka_unit_test(a_selector_covers_only_what_lies_wholly_within_it),
        cmocka_unit_test(a_publication_distinguishes_absent_from_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
