/* The parts of history that need no log: position sets, their merge, the topic index and the JSON
 * envelope. */
#include "base/model/sse_encode.h"
#include "tests/unit/support/unit.h"
#include "worker/api/events/json_envelope.h"
#include "worker/history/position_merge.h"
#include "worker/history/topic_index.h"

#include <stdio.h>

#define POSITIONS 400
#define SETS 5

static void check_merge(const struct position_set sets[SETS], bool members[SETS][POSITIONS],
                        uint64_t after)
{
    static struct position_merge merge;
    merge.count = 0;
    for (size_t set = 0; set < SETS; set++)
        position_merge_add(&merge, &sets[set], after);
    for (uint64_t position = after + 1; position < POSITIONS; position++) {
        bool anywhere = false;
        for (size_t set = 0; set < SETS; set++)
            anywhere |= members[set][position];
        if (anywhere) {
            assert_int_equal(position_merge_peek(&merge), position);
            position_merge_advance(&merge);
        }
    }
    assert_int_equal(position_merge_peek(&merge), 0);
}

static uint64_t member_below(const bool members[POSITIONS], uint64_t position)
{
    while (position > 0 && !members[--position])
        continue;
    return position;
}

static void sets_merge_in_order_whatever_was_removed(void **state)
{
    (void)state;
    for (uint64_t round = 1; round <= 20; round++) {
        uint64_t seed = round;
        struct position_set sets[SETS] = {0};
        bool members[SETS][POSITIONS] = {0};
        for (uint64_t next = 1, step = 0; step < 3000; step++) {
            uint32_t set = random_below(&seed, SETS);
            if (next < POSITIONS && random_below(&seed, 3) > 0) {
                assert_true(position_set_append(&sets[set], next));
                members[set][next] = true;
                next += random_below(&seed, 2);
            } else if (next > 1) {
                uint64_t position = 1 + random_below(&seed, (uint32_t)next - 1);
                position_set_remove(&sets[set], position);
                members[set][position] = false;
            }
            uint64_t last = member_below(members[set], POSITIONS);
            assert_int_equal(sets[set].last, last);
            assert_int_equal(position_set_last_but_one(&sets[set]),
                             member_below(members[set], last));
            check_merge(sets, members, random_below(&seed, POSITIONS));
        }
        for (size_t set = 0; set < SETS; set++)
            position_set_free(&sets[set]);
    }
}

static struct log_entry entry_on_three_topics(uint64_t position, char topics[100])
{
    unsigned number = (unsigned)position;
    snprintf(topics, 100, "a/%u/x\na/%u/y\n1/2/3/4/5/6/7/8/9/%u", number % 7, number % 7, number);
    return (struct log_entry){.position = position, .topics = text_from(topics)};
}

static void index_keys_are_freed_with_their_last_entry_and_reference(void **state)
{
    (void)state;
    static struct topic_index index;
    char topics[100];
    assert_true(topic_index_init(&index));
    struct index_key *referenced = topic_index_acquire(&index, TEXT("a/3/*"));
    struct index_key *deep = topic_index_acquire(&index, TEXT("1/2/3/4/5/6/7/8/9/*"));
    for (uint64_t position = 1; position <= 1000; position++) {
        struct log_entry entry = entry_on_three_topics(position, topics);
        assert_true(topic_index_add(&index, &entry, NULL, NULL));
    }
    assert_int_equal(referenced->entries.last, 997);
    assert_text_equal(index_key_selector(topic_index_listing_key(&index, deep)),
                      TEXT("1/2/3/4/5/6/7/8/*"));
    for (uint64_t first = 1; first <= 3; first++) { /* three classes, each in its own order */
        for (uint64_t position = first; position <= 1000; position += 3) {
            struct log_entry entry = entry_on_three_topics(position, topics);
            topic_index_remove(&index, &entry);
        }
    }
    assert_int_equal(index.keys.count, 3);
    assert_null(topic_index_listing_key(&index, deep));
    topic_index_release(&index, referenced);
    topic_index_release(&index, deep);
    assert_int_equal(index.keys.count, 1);
    assert_null(index.star->entries.block);
    topic_index_free(&index);
}

static void an_envelope_is_the_same_however_it_is_cut(void **state)
{
    (void)state;
    char topic[TOPIC_MAX_BYTES];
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
        cmocka_unit_test(sets_merge_in_order_whatever_was_removed),
        cmocka_unit_test(index_keys_are_freed_with_their_last_entry_and_reference),
        cmocka_unit_test(an_envelope_is_the_same_however_it_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
