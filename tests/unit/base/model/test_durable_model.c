/* A durable stream's offsets, its encoded state, and how its records are taken apart. */
#include "base/model/durable/content.h"
#include "tests/unit/support/unit.h"

static void an_offset_has_two_padded_numbers(void **state)
{
    (void)state;
    char bytes[DURABLE_OFFSET_BYTES];
    const struct durable_offset offset = {UINT64_C(1798675200000000), 207};
    struct durable_offset parsed;
    struct text text = durable_offset_format(offset, bytes);
    assert_text_equal(text, TEXT("1798675200000000_0000000000000207"));
    assert_true(durable_offset_parse(text, &parsed) && durable_offset_equals(parsed, offset));
}

static void later_offsets_sort_later_as_bytes(void **state)
{
    (void)state;
    const struct durable_offset rising[] = {{0, 0}, {9, 9}, {9, 10}, {9, 100}, {10, 1}};
    for (size_t i = 1; i < COUNT_OF(rising); i++) {
        char a[DURABLE_OFFSET_BYTES], b[DURABLE_OFFSET_BYTES];
        assert_true(text_compare(durable_offset_format(rising[i - 1], a),
                                 durable_offset_format(rising[i], b)) < 0);
    }
}

static void an_offset_of_another_form_is_refused(void **state)
{
    (void)state;
    static const char *const malformed[] = {
        "",
        "1_2",
        "0000000000000001_000000000000002",
        "0000000000000001_00000000000000002",
        "0000000000000001-0000000000000002",
        "+000000000000001_0000000000000002",
        "0000000000000001_ 000000000000002",
        "0000000000000001_000000000000000a",
    };
    struct durable_offset offset;
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_false(durable_offset_parse(text_from(malformed[i]), &offset));
}

static void a_json_record_is_cut_between_its_messages(void **state)
{
    (void)state;
    const struct text record = TEXT(" [1.50, [2,3], \"a,b\"]\n");
    struct buffer prefix = {0};
    assert_text_equal(durable_json_messages(record), TEXT("1.50, [2,3], \"a,b\""));
    assert_true(durable_append_prefix(&prefix, CONTENT_JSON, record, 2));
    assert_text_equal(buffer_text(&prefix), TEXT("[1.50, [2,3]]"));
    assert_false(durable_append_prefix(&prefix, CONTENT_JSON, record, 4));
    buffer_free(&prefix);
}

/* Adds a record to the stream, and appends its event's text. */
static void add_record(struct durable_state *stream, struct text record, struct buffer *out)
{
    char settings[DURABLE_STATE_MAX_BYTES];
    durable_note_split_characters(stream, record);
    durable_append_as_text(out, durable_state_encode(stream, settings), record);
}

static void text_is_the_same_wherever_records_split_it(void **state)
{
    (void)state;
    /* The second has sequences that are cut short, or cannot start a character. */
    static const char *const cases[][2] = {
        {"é€😀a😀", "é€😀a😀"},
        {"\xe2\x82 \xc3é\xff\x80!", "\uFFFD\uFFFD \uFFFDé\uFFFD\uFFFD!"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text whole = text_from(cases[i][0]);
        /* Each bit of `cuts` ends a record after one byte. */
        for (unsigned cuts = 1U << (whole.length - 1); cuts < 1U << whole.length; cuts++) {
            struct durable_state stream = {.content_type = TEXT("text/plain")};
            struct buffer shown = {0};
            for (size_t start = 0, end = 1; end <= whole.length; end++) {
                if (cuts >> (end - 1) & 1) {
                    add_record(&stream, (struct text){whole.bytes + start, end - start}, &shown);
                    start = end;
                }
            }
            assert_text_equal(buffer_text(&shown), text_from(cases[i][1]));
            buffer_free(&shown);
        }
    }
}

static void a_binary_record_has_no_split_characters(void **state)
{
    (void)state;
    struct durable_state stream = {.content_type = TEXT("image/png")};
    durable_note_split_characters(&stream, TEXT("\xc3"));
    assert_int_equal(stream.split.after.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_offset_has_two_padded_numbers),
        cmocka_unit_test(later_offsets_sort_later_as_bytes),
        cmocka_unit_test(an_offset_of_another_form_is_refused),
        cmocka_unit_test(a_json_record_is_cut_between_its_messages),
        cmocka_unit_test(text_is_the_same_wherever_records_split_it),
        cmocka_unit_test(a_binary_record_has_no_split_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
