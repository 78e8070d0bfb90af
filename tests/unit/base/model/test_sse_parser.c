/* Tests the parser of relayed bodies: the rules of the HTML standard, the limits, and that no
 * division of the bytes into pieces changes the result. */
#include "base/model/sse_encode.h"
#include "tests/fuzz/requests/sse_transcript.h"
#include "tests/unit/support/unit.h"

#define MARK "\xef\xbb\xbf"

static const struct sse_parser events = {.split = SPLIT_SSE, .max_data_bytes = 8};
static const struct sse_parser lines = {.split = SPLIT_LINES, .max_data_bytes = 8};

/* Tries every division into two pieces, and into a first piece and single bytes. */
static void check(struct sse_parser parser, const char *body, const char *expected)
{
    struct buffer out = {0};
    for (size_t first = 0; first <= strlen(body); first++) {
        sse_transcript(parser, text_from(body), first, SIZE_MAX, &out);
        assert_text_equal(buffer_text(&out), text_from(expected));
        sse_transcript(parser, text_from(body), first, 1, &out);
        assert_text_equal(buffer_text(&out), text_from(expected));
    }
    buffer_free(&out);
}

static void fields_follow_the_standard(void **state)
{
    (void)state;
    check(events, "data: a\ndata:b\ndata:  c\n\n", "[|a\nb\n c]");
    check(events, "data\n\ndata\ndata\n\ndata:\n\n", "[|][|\n][|]");
    check(events, "event: x\nevent:y\ndata: a:b\n\ndata: c\n\n", "[y|a:b][|c]");
    check(events, "event: x\n\ndata: a\n\nevent: x\nevent\ndata: b\n\n", "[|a][|b]");
    check(events, ":c\nid: 1\nretry: 2\nData: x\ndata : x\n data: x\ndatadatadata: x\n\n", "");
    check(events, "data: a\r\rdata: b\r\n\r\ndata: c\n\r\n\n", "[|a][|b][|c]");
    check(events, MARK "data: a\n\n" MARK "data: b\n\n", "[|a]");
    check(events, MARK "event: x\ndata: " MARK "\n\n", "[x|" MARK "]");
    check(events, MARK MARK "data: a\n\n", "");
}

static void a_body_that_ends_inside_an_event_is_cut(void **state)
{
    (void)state;
    check(events, "data: a\n\ndata: b\n", "[|a]cut");
    check(events, "data: a\n\nda", "[|a]cut");
    check(events, "event: x\n", "cut");
    check(events, "event:", "cut");
    check(events, "data: a\n\n: bye", "[|a]");
    check(events, MARK, "");
}

static void until_matches_a_whole_name_or_all_the_data(void **state)
{
    (void)state;
    struct sse_parser parser = events;
    parser.until = TEXT("end");
    check(parser, "event: end\ndata: a\n\ndata: b\n\n", "[end|a][|b]");
    check(parser, "data: end\n\n", "[|end]");
    check(parser, "data: ends\n\nevent: end\n\n", "[|ends]cut");
}

static void lines_end_with_lf_or_crlf_or_with_the_body(void **state)
{
    (void)state;
    check(lines, MARK "a\r\n\nb\rc\n" MARK "\nlast", "[|a][|][|b\rc][|" MARK "][|last]");
    check(lines, MARK, "");
}

static void the_limit_counts_only_an_events_data(void **state)
{
    (void)state;
    check(events, "event: a long name\ndata: 1234\ndata: 678\n\n", "[a long name|1234\n678]");
    check(events, "data: a\n\ndata: 12345678\ndata\n\n", "[|a]too_large");
    check(lines, MARK "12345678\r\n123456789\n", "[|12345678]too_large");
}

static void an_endless_line_takes_bounded_memory(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {":", ""}, {"other", ""}, {"event:", "bad_request"}, {"data:", "too_large"}};
    struct buffer body = {0}, out = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        buffer_clear(&body);
        buffer_printf(&body, "%s%100000d\n\n", cases[i][0], 1);
        assert_true(sse_transcript(events, buffer_text(&body), 100, 100, &out) <= 1024);
        assert_text_equal(buffer_text(&out), text_from(cases[i][1]));
    }
    buffer_free(&body);
    buffer_free(&out);
}

static void encoded_events_come_back_from_pieces_of_any_size(void **state)
{
    (void)state;
    static const char *const parts[] = {"a", " ", ":", "\n", "data", MARK, "\xc3\xa9"};
    const struct sse_parser parser = {.split = SPLIT_SSE, .max_data_bytes = 100};
    struct buffer body = {0}, data = {0}, expected = {0}, out = {0};
    for (uint64_t round = 0; round < 2000; round++) {
        uint64_t seed = round;
        buffer_clear(&body);
        buffer_clear(&expected);
        for (uint32_t count = random_below(&seed, 6); count > 0; count--) {
            buffer_clear(&data);
            for (uint32_t length = random_below(&seed, 8); length > 0; length--)
                buffer_append_text(&data, text_from(parts[random_below(&seed, COUNT_OF(parts))]));
            struct sse_event event = {random_below(&seed, 2) ? TEXT(" x:") : TEXT_ABSENT,
                                      buffer_text(&data)};
            sse_append_event(&body, event.name, event.data, TEXT("7"));
            sse_note_event(&expected, &event);
        }
        size_t first_bytes = random_below(&seed, 40);
        sse_transcript(parser, buffer_text(&body), first_bytes, 1 + random_below(&seed, 20), &out);
        assert_text_equal(buffer_text(&out), buffer_text(&expected));
    }
    buffer_free(&body);
    buffer_free(&data);
    buffer_free(&expected);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fields_follow_the_standard),
        cmocka_unit_test(a_body_that_ends_inside_an_event_is_cut),
        cmocka_unit_test(until_matches_a_whole_name_or_all_the_data),
        cmocka_unit_test(lines_end_with_lf_or_crlf_or_with_the_body),
        cmocka_unit_test(the_limit_counts_only_an_events_data),
        cmocka_unit_test(an_endless_line_takes_bounded_memory),
        cmocka_unit_test(encoded_events_come_back_from_pieces_of_any_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
