/* Tests the stream table, written through the worker's interface and read through the master's. */
#include "shm/region.h"
#include "shm/streams/stream_id.h"
#include "shm/streams/table_layout.h"
#include "shm/streams/table_writer.h"
#include "tests/unit/support/unit.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct stream_table *table;
static struct stream_table_writer *writer;
static struct buffer text;

static int set_up(void **unused)
{
    (void)unused;
    table = stream_table_create();
    writer = table ? stream_table_writer_open(stream_table_descriptor(table)) : NULL;
    return writer ? 0 : -1;
}

static int tear_down(void **unused)
{
    (void)unused;
    stream_table_writer_close(writer);
    stream_table_destroy(table);
    buffer_free(&text);
    return 0;
}

/* The subject, the selector and the cookie all hold `number`, so that a snapshot which mixes two
 * streams can be detected. */
static struct stream_handle open_numbered(uint32_t number)
{
    char name[80];
    (void)snprintf(name, sizeof name, "%0*u", (int)(number % 64), number);
    struct stream_identity identity = {.socket.cookie = number, .subject = text_from(name)};
    struct stream_handle handle;
    assert_true(stream_table_open(writer, &identity, &identity.subject, 1, 1000, &handle));
    return handle;
}

static void end(struct stream_handle handle)
{
    stream_table_set_status(writer, handle.index,
                            (struct stream_status){STATE_ERROR, REASON_H2_RESET}, 2000);
    stream_table_set_status(writer, handle.index,
                            (struct stream_status){STATE_COMPLETE, REASON_H2_RESET}, 2001);
    stream_table_set_status(writer, handle.index,
                            (struct stream_status){STATE_FREE, REASON_H2_RESET}, 2001);
}

static void a_snapshot_holds_the_identity_and_filters_on_every_selector(void **unused)
{
    (void)unused;
    struct stream_identity identity = {
        .protocol = PROTOCOL_H2, .tls = true, .forwarded = true, .subject = TEXT("a\nb")};
    assert_true(ip_parse(TEXT("192.0.2.7"), &identity.client.ip));
    struct text selectors[] = {TEXT("news"), TEXT("user/1/*"), TEXT("last")};
    struct stream_handle handle;
    struct stream_snapshot seen;
    assert_true(stream_table_open(writer, &identity, selectors, 3, 1000, &handle));
    assert_true(stream_table_snapshot(table, handle.index, &seen, &text));

    assert_int_equal(seen.status.state, STATE_OPENING);
    assert_true(seen.identity.tls && seen.identity.protocol == PROTOCOL_H2);
    assert_memory_equal(&seen.identity.client, &identity.client, sizeof identity.client);
    assert_true(snapshot_matches(&seen, TEXT("last"), TEXT("a\nb")));
    assert_true(snapshot_matches(&seen, TEXT("user/1/*"), TEXT_ABSENT));
    assert_false(snapshot_matches(&seen, TEXT("user/1/x"), TEXT_ABSENT));
    assert_false(snapshot_matches(&seen, TEXT_ABSENT, TEXT("a")));
}

static void an_ended_stream_stays_readable_until_many_more_have_ended(void **unused)
{
    (void)unused;
    struct stream_handle first = open_numbered(0);
    struct stream_snapshot seen;
    end(first);
    for (uint32_t i = 1; i <= STREAM_TABLE_KEPT_ENDED; i++)
        end(open_numbered(i));
    assert_true(stream_table_snapshot(table, first.index, &seen, &text));
    assert_int_equal(seen.status.reason, REASON_H2_RESET);
    assert_int_equal(seen.state_history_length, 3);
    assert_int_equal(seen.state_history[2].state, STATE_COMPLETE);
    assert_false(stream_table_is_current(writer, first));

    struct stream_handle again = open_numbered(0);
    assert_int_equal(again.index, first.index);
    assert_true(stream_table_is_current(writer, again));
    assert_false(stream_table_is_current(writer, first));
}

static void the_scan_for_causes_finds_only_live_streams_that_have_one(void **unused)
{
    (void)unused;
    for (uint32_t i = 0; i < 200; i++)
        open_numbered(i);
    stream_table_set_cause(writer, 3, CAUSE_NOT_READING, 5);
    stream_table_set_cause(writer, 130, CAUSE_H2_WINDOW, 5);
    assert_int_equal(stream_table_next_with_cause(table, 0), 3);
    assert_int_equal(stream_table_next_with_cause(table, 4), 130);
    stream_table_set_cause(writer, 3, CAUSE_NONE, 0);
    end(stream_table_handle(writer, 130));
    assert_int_equal(stream_table_next_with_cause(table, 0), UINT32_MAX);
}

static struct socket_identity socket_read_back(struct socket_identity socket)
{
    const struct stream_identity identity = {.socket = socket};
    struct stream_handle handle;
    struct stream_snapshot seen;
    assert_true(stream_table_open(writer, &identity, &TEXT("news"), 1, 1000, &handle));
    assert_true(stream_table_snapshot(table, handle.index, &seen, NULL));
    end(handle);
    assert_int_equal(seen.identity.socket.cookie, socket.cookie);
    assert_int_equal(seen.identity.socket.family, socket.family);
    return seen.identity.socket;
}

static void a_reused_slot_gives_back_the_socket_of_any_family(void **unused)
{
    (void)unused;
    static const char *const pairs[][2] = {{"192.0.2.1", "198.51.100.2"},
                                           {"2001:db8:1::a:1", "2001:db8:2::b:2"},
                                           {"::", "198.51.100.3"},
                                           {"192.0.2.4", "::1"}};
    for (uint16_t i = 0; i < 4 * STREAM_TABLE_KEPT_ENDED; i++) {
        const char *const *pair = pairs[i % COUNT_OF(pairs)];
        struct socket_identity socket = {
            .cookie = i, .local_port = 80, .peer_port = i, .family = AF_INET6};
        assert_true(ip_parse(text_from(pair[0]), &socket.local_ip) &&
                    ip_parse(text_from(pair[1]), &socket.peer_ip));
        struct socket_identity seen = socket_read_back(socket);
        assert_memory_equal(&seen.local_ip, &socket.local_ip, sizeof socket.local_ip);
        assert_memory_equal(&seen.peer_ip, &socket.peer_ip, sizeof socket.peer_ip);
        assert_true(seen.local_port == 80 && seen.peer_port == i);
    }
    const struct socket_identity local = {.cookie = 7, .inode = 123456789, .family = AF_UNIX};
    assert_int_equal(socket_read_back(local).inode, local.inode);
}

static void the_scan_for_live_streams_does_not_read_free_slots(void **unused)
{
    (void)unused;
    for (uint32_t i = 0; i < 200; i++)
        open_numbered(i);
    for (uint32_t i = 0; i < 200; i++)
        if (i != 63 && i != 64 && i != 199)
            end(stream_table_handle(writer, i));
    /* A scan that read this free slot would take it for a live one. */
    struct stream_table_layout *layout = stream_table_writer_table(writer)->layout;
    layout->slots[100].word = word_make(1, (struct stream_status){STATE_OPENING, REASON_NONE});
    /* A worker that is killed as it frees a slot leaves its bit set. */
    layout->may_be_live[0] |= 1;
    assert_int_equal(stream_table_next_live(table, 0), 63);
    assert_int_equal(stream_table_next_live(table, 64), 64);
    assert_int_equal(stream_table_next_live(table, 65), 199);
    assert_int_equal(stream_table_next_live(table, 200), UINT32_MAX);
}

static void check_unmixed(const struct stream_snapshot *seen)
{
    uint64_t number;
    assert_text_equal(seen->identity.subject, seen->selectors);
    assert_true(text_to_u64(seen->selectors, &number));
    assert_int_equal(number, seen->identity.socket.cookie);
}

static void a_reader_never_sees_a_mixed_slot_while_the_writer_runs_or_dies(void **unused)
{
    (void)unused;
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (uint32_t i = 0; i < UINT32_MAX; i++)
            end(open_numbered(i));
        _exit(0);
    }
    struct stream_snapshot seen;
    /* The slots just past the newest are the ones being rewritten. */
    for (uint64_t head = 0, i = 0; head < 500000; i++) {
        head = stream_table_ring_count(table, RING_OPENED);
        if (stream_table_snapshot(table, (head + i % 3) % (STREAM_TABLE_KEPT_ENDED + 1), &seen,
                                  &text))
            check_unmixed(&seen);
    }
    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, NULL, 0), child);

    struct stream_counters counters;
    stream_table_read_counters(table, &counters);
    assert_in_range(counters.opened - counters.by_reason[REASON_H2_RESET], 0, 1);
    assert_int_equal(stream_table_high_water(table), STREAM_TABLE_KEPT_ENDED + 1);
}

static void the_reader_stays_in_bounds_when_the_table_is_corrupt(void **unused)
{
    (void)unused;
    struct stream_table_layout *layout =
        region_map(stream_table_descriptor(table), sizeof *layout, true);
    uint64_t seed = first_seed();
    assert_non_null(layout);
    for (uint32_t i = 0; i < 20000; i++) {
        struct stream_snapshot seen;
        uint32_t index = open_numbered(i).index;
        ((uint8_t *)&layout->slots[index])[random_below(&seed, sizeof(struct stream_slot))] =
            (uint8_t)random_below(&seed, 256);
        if (stream_table_snapshot(table, index, &seen, &text)) {
            assert_non_null(state_name(seen.status.state));
            assert_non_null(protocol_name(seen.identity.protocol));
            assert_true(seen.selectors.length + seen.identity.subject.length <= text.length);
        }
    }
    layout->high_water = UINT32_MAX;
    assert_int_equal(stream_table_high_water(table), STREAM_TABLE_MAX_SLOTS);
    region_unmap(layout, sizeof *layout);
}

static void a_stream_id_has_one_spelling(void **unused)
{
    (void)unused;
    char id[STREAM_ID_BYTES];
    uint64_t serial;
    struct stream_handle handle;
    stream_id_format(UINT64_MAX, (struct stream_handle){0, UINT32_MAX}, id);
    assert_true(stream_id_parse(text_from(id), &serial, &handle));
    assert_true(serial == UINT64_MAX && handle.index == 0 && handle.generation == UINT32_MAX);
    const char *wrong[] = {"", "1.2", "1.2.3.4", "01.2.3", " 1.2.3", "1.-2.3", "1.100000000.3"};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_false(stream_id_parse(text_from(wrong[i]), &serial, &handle));
}

#define STREAM_TABLE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STREAM_TABLE_TEST(a_snapshot_holds_the_identity_and_filters_on_every_selector),
        STREAM_TABLE_TEST(an_ended_stream_stays_readable_until_many_more_have_ended),
        STREAM_TABLE_TEST(the_scan_for_causes_finds_only_live_streams_that_have_one),
        STREAM_TABLE_TEST(a_reused_slot_gives_back_the_socket_of_any_family),
        STREAM_TABLE_TEST(the_scan_for_live_streams_does_not_read_free_slots),
        STREAM_TABLE_TEST(a_reader_never_sees_a_mixed_slot_while_the_writer_runs_or_dies),
        STREAM_TABLE_TEST(the_reader_stays_in_bounds_when_the_table_is_corrupt),
        cmocka_unit_test(a_stream_id_has_one_spelling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
