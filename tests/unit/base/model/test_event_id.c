/* Tests the formatting and parsing of event ids. */
#include "base/model/event_id.h"
#include "tests/unit/support/unit.h"

static void the_shortest_and_longest_event_ids_are_formatted(void **unused)
{
    (void)unused;
    char id[EVENT_ID_BYTES];
    assert_int_equal(event_id_format((struct event_id){1, 0}, id), 3);
    assert_string_equal(id, "1-0");
    assert_int_equal(event_id_format((struct event_id){UINT64_MAX, UINT64_MAX}, id), 37);
    assert_string_equal(id, "ffffffffffffffff-18446744073709551615");
}

static void an_id_has_one_spelling(void **state)
{
    (void)state;
    char text[EVENT_ID_BYTES];
    struct event_id largest = {UINT64_MAX, UINT64_MAX};
    struct event_id id;
    assert_true(event_id_parse((struct text){text, event_id_format(largest, text)}, &id));
    assert_true(event_id_equals(id, largest));
    assert_true(event_id_parse(TEXT("1f-0"), &id) && id.epoch == 31 && id.number == 0);

    const char *junk[] = {"",     "-",     "1f",   "1f-",  "-1",    "0-1",
                          "1F-1", "01f-1", "1-01", "1-1 ", "1-1-1", "1ffffffffffffffff-1"};
    for (size_t i = 0; i < COUNT_OF(junk); i++)
        assert_false(event_id_parse(text_from(junk[i]), &id));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shortest_and_longest_event_ids_are_formatted),
        cmocka_unit_test(an_id_has_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
