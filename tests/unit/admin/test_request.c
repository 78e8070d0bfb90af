/* Tests the parsing of admin requests, and finding the ref in a line that cannot be parsed. */
#include "admin/protocol/request.h"
#include "tests/unit/support/unit.h"

static void a_field_given_twice_is_refused_however_it_is_spelt(void **state)
{
    (void)state;
    struct buffer scratch = {0};
    struct error error;
    struct admin_request request;
    assert_false(admin_request_parse(&request, TEXT("{\"key\":1,\"k\\u0065y\":2,\"ref\":3}"),
                                     &scratch, &error));
    assert_string_equal(error.message, "\"key\" is given twice");
    assert_text_equal(request.fields[FIELD_REF].raw, TEXT("3"));
    buffer_free(&scratch);
}

static void a_ref_is_found_at_either_end_of_a_broken_line(void **state)
{
    (void)state;
    assert_text_equal(admin_request_ref_at_start(TEXT("{\"cmd\":\"x\",\"ref\":[1],\"data\":\"abc")),
                      TEXT("[1]"));
    assert_text_equal(admin_request_ref_at_end(TEXT("abc\", \"ref\": \"r\", \"key\":\"k\"}\r")),
                      TEXT("\"r\""));
}

static void a_ref_that_is_nested_or_cut_short_is_not_found(void **state)
{
    (void)state;
    assert_null(admin_request_ref_at_start(TEXT("{\"ref\":12")).bytes);
    assert_null(admin_request_ref_at_start(TEXT("{\"data\":{\"ref\":1},")).bytes);
    assert_null(admin_request_ref_at_end(TEXT("abc\",\"ref\":1}}")).bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_field_given_twice_is_refused_however_it_is_spelt),
        cmocka_unit_test(a_ref_is_found_at_either_end_of_a_broken_line),
        cmocka_unit_test(a_ref_that_is_nested_or_cut_short_is_not_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
