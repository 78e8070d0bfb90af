/* Records and their CRC. */
#include "base/util/crc32c.h"
#include "shm/log/record.h"
#include "tests/unit/support/unit.h"

static void append_sample(struct buffer *out, uint64_t position)
{
    struct record record = {
        .kind = RECORD_EVENT,
        .list_index = 3,
        .continues = true,
        .position = position,
        .previous = 5,
        .time_us = 77,
        .id = {0xabc, 9},
        .topics = TEXT("a\nb"),
        .key = TEXT("key"),
        .digest = 11,
        .duration_ms = 13,
    };
    size_t start = record_begin(out, &record);
    buffer_append_text(out, TEXT("data: x\n\n"));
    record_end(out, start);
}

static void the_crc_is_castagnolis_in_hardware_and_without(void **state)
{
    (void)state;
    assert_int_equal(crc32c("123456789", 9), 0xe3069283);
    char bytes[100];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)(i * 37);
    for (size_t start = 0; start < 9; start++)
        for (size_t length = 0; start + length <= sizeof bytes; length++)
            assert_int_equal(crc32c(bytes + start, length), crc32c_portable(bytes + start, length));
}

static void a_record_keeps_every_field(void **state)
{
    (void)state;
    struct buffer bytes = {0};
    append_sample(&bytes, 7);
    struct record found;
    size_t skipped;
    assert_int_equal(record_find(buffer_text(&bytes), 0, 0, &skipped, &found), RECORD_FOUND);
    assert_true(skipped == 0 && found.length == bytes.length && found.kind == RECORD_EVENT);
    assert_true(found.list_index == 3 && found.continues && found.position == 7 &&
                found.previous == 5);
    assert_true(found.time_us == 77 && event_id_equals(found.id, (struct event_id){0xabc, 9}));
    assert_true(found.digest == 11 && found.duration_ms == 13);
    assert_true(text_equals(found.topics, TEXT("a\nb")) && text_equals(found.key, TEXT("key")));
    assert_true(text_equals(found.wire, TEXT("data: x\n\n")));
    buffer_free(&bytes);
}

static void an_unknown_option_is_skipped(void **state)
{
    (void)state;
    struct buffer bytes = {0};
    append_sample(&bytes, 7);
    bytes.bytes[RECORD_HEADER_BYTES + strlen("a\nb")] = 99; /* the key's tag */
    record_end(&bytes, 0);
    struct record found;
    size_t skipped;
    assert_int_equal(record_find(buffer_text(&bytes), 0, 0, &skipped, &found), RECORD_FOUND);
    assert_null(found.key.bytes);
    assert_int_equal(found.duration_ms, 13);
    buffer_free(&bytes);
}

static void any_flipped_bit_costs_that_record_alone(void **state)
{
    (void)state;
    struct buffer bytes = {0};
    append_sample(&bytes, 7);
    size_t length = bytes.length;
    append_sample(&bytes, 8);
    uint8_t *raw = (uint8_t *)bytes.bytes;
    for (size_t bit = 0; bit < length * 8; bit++) {
        raw[bit / 8] ^= 1U << bit % 8;
        struct record found;
        size_t skipped;
        assert_int_equal(record_find(buffer_text(&bytes), 0, 0, &skipped, &found), RECORD_FOUND);
        assert_true(skipped == length && found.position == 8);
        raw[bit / 8] ^= 1U << bit % 8;
    }
    buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_crc_is_castagnolis_in_hardware_and_without),
        cmocka_unit_test(a_record_keeps_every_field),
        cmocka_unit_test(an_unknown_option_is_skipped),
        cmocka_unit_test(any_flipped_bit_costs_that_record_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
