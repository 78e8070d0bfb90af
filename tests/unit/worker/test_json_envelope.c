/* The JSON envelope, written in pieces. */
#include "base/model/sse_encode.h"
#include "base/model/topic.h"
#include "tests/unit/support/unit.h"
#include "worker/api/events/json_envelope.h"

static void an_envelope_is_the_same_however_it_is_cut(void **state)
{
    (void)state;
    char topic[NATIVE_TOPIC_MAX_BYTES];
    memset(topic, '"', sizeof topic);
    struct buffer wire = {0}, expected = {0}, out = {0};
    sse_append_event(&wire, TEXT("note"), TEXT(" a\\\"\r\n\n\x01\tdata: \xc3\xa9\n"), TEXT("e-1"));
    buffer_append_text(&expected, TEXT("event: note\ndata: {\"topic\":\""));
    for (size_t i = 0; i < sizeof topic; i++)
        buffer_append_text(&expected, TEXT("\\\""));
    buffer_append_text(&expected,
                       TEXT("\",\"data\":\" a\\\\\\\"\\n\\n\\u0001\\tdata: \xc3\xa9\\n\"}"
                            "\nid: e-1\n\n"));
    for (size_t room = 64; room <= expected.length + 1; room++) {
        buffer_clear(&out);
        size_t progress = 0;
        for (bool done = false; !done;) {
            size_t before = out.length;
            done = json_envelope_append(&out, buffer_text(&wire),
                                        (struct text){topic, sizeof topic}, room, &progress);
            assert_in_range(out.length - before, 1, room);
        }
        assert_text_equal(buffer_text(&out), buffer_text(&expected));
    }
    buffer_free(&wire);
    buffer_free(&expected);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_envelope_is_the_same_however_it_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
