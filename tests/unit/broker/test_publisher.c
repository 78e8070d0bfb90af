/* The publisher within one batch, and on a disk that fails. */
#include "base/util/clock.h"
#include "tests/unit/broker/open_publisher.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#define PUBLISH(...) \
    (&(struct publication){.topics = (struct text[]){TEXT("t")}, .topic_count = 1, __VA_ARGS__})

struct fixture {
    struct test_log log;
    struct event_base *base;
    struct publisher *publisher;
    size_t submitted, answered;
    char answers[16][EVENT_ID_BYTES]; /* an id, or an error's code */
};

static atomic_bool syncs_fail;

/* Replaces the C library's fdatasync, so that a test can make it fail. */
int fdatasync(int fildes)
{
    errno = EIO;
    return syncs_fail ? -1 : fsync(fildes);
}

static int set_up(void **state)
{
    struct fixture *fixture = *state = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    logging_configure(LEVEL_ERROR, false);
    test_log_prepare(&fixture->log);
    fixture->base = event_base_new();
    fixture->publisher = open_publisher(fixture->base, &fixture->log.config);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    if (fixture->publisher)
        publisher_close(fixture->publisher);
    event_base_free(fixture->base);
    test_log_remove(&fixture->log);
    free(fixture);
    return 0;
}

static void on_answer(void *owner, uint64_t tag, const struct outcome *outcome)
{
    struct fixture *fixture = owner;
    struct text answer =
        outcome->error ? text_from(error_code_name(outcome->error->code)) : outcome->id;
    (void)snprintf(fixture->answers[tag], EVENT_ID_BYTES, "%.*s", TEXT_FORMAT(answer));
    fixture->answered++;
}

/* Returns the buffer that holds the answer once wait_for_answers has run. */
static const char *submit(struct fixture *fixture, const struct publication *publication)
{
    size_t tag = fixture->submitted++;
    publisher_submit(fixture->publisher, publication, (struct completion){on_answer, fixture, tag});
    return fixture->answers[tag];
}

static void wait_for_answers(struct fixture *fixture)
{
    while (fixture->answered < fixture->submitted)
        event_base_loop(fixture->base, EVLOOP_ONCE);
}

static void wait_for_health(struct fixture *fixture, bool healthy)
{
    uint64_t give_up_ms = clock_monotonic_ms() + 20000;
    struct history_status status;
    for (publisher_status(fixture->publisher, &status); !status.error != healthy;
         publisher_status(fixture->publisher, &status)) {
        assert_true(clock_monotonic_ms() < give_up_ms);
        event_base_loop(fixture->base, EVLOOP_ONCE);
    }
}

static const char *final_story(struct fixture *fixture)
{
    publisher_close(fixture->publisher);
    fixture->publisher = NULL;
    test_log_start(&fixture->log);
    return test_log_story(&fixture->log);
}

static void sync_always(struct fixture *fixture)
{
    fixture->log.config.history.sync_always = true;
    publisher_configure(fixture->publisher, &fixture->log.config);
}

static void idempotency_keys_and_ends_apply_within_one_batch(void **state)
{
    struct fixture *fixture = *state;
    const char *first =
        submit(fixture, PUBLISH(.data = TEXT("a"), .key = TEXT("k"), .final = true));
    const char *again =
        submit(fixture, PUBLISH(.data = TEXT("a"), .key = TEXT("k"), .final = true));
    const char *not_final = submit(fixture, PUBLISH(.data = TEXT("a"), .key = TEXT("k")));
    const char *late = submit(fixture, PUBLISH(.data = TEXT("b")));
    const char *end = submit(fixture, PUBLISH(.final = true));
    assert_int_equal(fixture->answered, 0);
    wait_for_answers(fixture);
    assert_string_equal(strchr(first, '-'), "-1");
    assert_string_equal(again, first);
    assert_string_equal(not_final, "key_conflict");
    assert_string_equal(late, "topic_finished");
    assert_string_equal(strchr(end, '-'), "-2");
    assert_string_equal(final_story(fixture), "a$");
}

static void a_topic_named_twice_has_one_end(void **state)
{
    struct fixture *fixture = *state;
    struct text topics[] = {TEXT("t"), TEXT("u"), TEXT("t")};
    submit(fixture, &(struct publication){topics, 3, .data = TEXT("a"), .final = true});
    assert_string_equal(final_story(fixture), "a$$");
    assert_int_equal(fixture->answered, 1);
}

static void a_failed_write_leaves_no_key_no_end_and_no_finish_timer(void **state)
{
    struct fixture *fixture = *state;
    submit(fixture, PUBLISH(.data = TEXT("a")));
    wait_for_answers(fixture);

    static char large[8192];
    memset(large, 'x', sizeof large);
    struct rlimit usual;
    assert_true(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && getrlimit(RLIMIT_FSIZE, &usual) == 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, usual.rlim_max}), 0);
    submit(fixture, PUBLISH(.data = TEXT("x"), .key = TEXT("k"), .finish_after_ms = 1));
    submit(fixture, PUBLISH(.data = {large, sizeof large}, .final = true));
    submit(fixture, PUBLISH(.data = TEXT("x"), .key = TEXT("k"), .finish_after_ms = 1));
    submit(fixture, PUBLISH(.data = TEXT("refused for an end that never was")));
    wait_for_answers(fixture);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    for (size_t i = 1; i <= 4; i++)
        assert_string_equal(fixture->answers[i], "storage_full");

    wait_for_health(fixture, true);
    submit(fixture, PUBLISH(.data = TEXT("b"), .key = TEXT("k")));
    assert_string_equal(final_story(fixture), "ab");
}

static void a_failed_sync_fails_its_batch_and_the_one_behind_it(void **state)
{
    struct fixture *fixture = *state;
    sync_always(fixture);
    syncs_fail = true;
    const char *first = submit(fixture, PUBLISH(.data = TEXT("x")));
    event_base_loop(fixture->base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    const char *second = submit(fixture, PUBLISH(.data = TEXT("y")));
    wait_for_answers(fixture);
    syncs_fail = false;
    assert_string_equal(first, "storage_full");
    assert_string_equal(second, "storage_full");
    wait_for_health(fixture, true);
    submit(fixture, PUBLISH(.data = TEXT("a")));
    assert_string_equal(final_story(fixture), "a");
}

static void a_failed_periodic_sync_stops_publishing_until_the_disk_works(void **state)
{
    struct fixture *fixture = *state;
    syncs_fail = true;
    submit(fixture, PUBLISH(.data = TEXT("a")));
    wait_for_health(fixture, false);
    const char *refused = submit(fixture, PUBLISH(.data = TEXT("x")));
    wait_for_answers(fixture);
    syncs_fail = false;
    assert_string_equal(refused, "storage_full");
    wait_for_health(fixture, true);
    submit(fixture, PUBLISH(.data = TEXT("b")));
    assert_string_equal(final_story(fixture), "ab");
}

#define publisher_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        publisher_test(idempotency_keys_and_ends_apply_within_one_batch),
        publisher_test(a_topic_named_twice_has_one_end),
        publisher_test(a_failed_write_leaves_no_key_no_end_and_no_finish_timer),
        publisher_test(a_failed_sync_fails_its_batch_and_the_one_behind_it),
        publisher_test(a_failed_periodic_sync_stops_publishing_until_the_disk_works),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
