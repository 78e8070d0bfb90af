/* The rules for a durable stream's producers. Each test runs twice: with every request in a batch
 * of its own, and with all in one batch, where the rules see only pending changes. */
#include "base/model/durable/request.h"
#include "tests/unit/broker/open_publisher.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <inttypes.h>

#define MAX_REQUESTS 16

struct fixture {
    struct test_log log;
    struct event_base *base;
    struct publisher *publisher;
    bool is_one_batch;
    size_t submitted, answered;
    const char *expected[MAX_REQUESTS];
    struct buffer answers[MAX_REQUESTS];
};

/* Describes the answer: its error or whether it stored something, and then its details. */
static void on_answer(void *owner, uint64_t tag, const struct outcome *outcome)
{
    struct fixture *fixture = owner;
    struct buffer *out = &fixture->answers[tag];
    struct durable_answer answer;
    struct error error;
    assert_null(outcome->error);
    assert_true(durable_answer_decode(outcome->id, &answer, &error));
    buffer_printf(out, "%s",
                  error.code != ERROR_NONE       ? error_code_name(error.code)
                  : answer.flags & ANSWER_IS_NEW ? "stored"
                                                 : "ok");
    if (answer.flags & ANSWER_HAS_TAIL)
        buffer_printf(out, " tail=%" PRIu64, answer.tail.number);
    if (answer.flags & ANSWER_HAS_EPOCH)
        buffer_printf(out, " epoch=%" PRIu64, answer.epoch);
    if (answer.flags & (ANSWER_HAS_SEQUENCE | ANSWER_EXPECTS_SEQUENCE))
        buffer_printf(out, " %s=%" PRIu64, answer.flags & ANSWER_HAS_SEQUENCE ? "last" : "next",
                      answer.sequence);
    if (answer.flags & ANSWER_IS_CLOSED)
        buffer_printf(out, " closed");
    fixture->answered++;
}

static void check_answers(struct fixture *fixture)
{
    while (fixture->answered < fixture->submitted)
        event_base_loop(fixture->base, EVLOOP_ONCE);
    for (size_t i = 0; i < fixture->submitted; i++)
        assert_text_equal(buffer_text(&fixture->answers[i]), text_from(fixture->expected[i]));
}

static void submit(struct fixture *fixture, struct durable_request request, const char *expected)
{
    struct buffer encoded = {0};
    request.content_type = TEXT("text/plain");
    durable_request_encode(&request, &encoded);
    const struct publication publication = {
        .kind =
            request.verb == DURABLE_DELETE ? PUBLICATION_DURABLE_UPKEEP : PUBLICATION_DURABLE_WRITE,
        .topics = (struct text[]){TEXT("s")},
        .topic_count = 1,
        .data = request.verb == DURABLE_APPEND ? TEXT("x") : TEXT(""),
        .durable = buffer_text(&encoded),
    };
    size_t tag = fixture->submitted++;
    assert_true(tag < MAX_REQUESTS);
    fixture->expected[tag] = expected;
    publisher_submit(fixture->publisher, &publication,
                     (struct completion){on_answer, fixture, tag});
    buffer_free(&encoded);
    if (!fixture->is_one_batch)
        check_answers(fixture);
}

static struct durable_request from(const char *id, uint64_t epoch, uint64_t sequence)
{
    return (struct durable_request){DURABLE_APPEND, .producer = {text_from(id), epoch, sequence}};
}

static void create(struct fixture *fixture)
{
    submit(fixture, (struct durable_request){.verb = DURABLE_CREATE}, "stored tail=0");
}

static int set_up(void **state)
{
    struct fixture *fixture = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    fixture->is_one_batch = *state != NULL;
    *state = fixture;
    logging_configure(LEVEL_ERROR, false);
    test_log_prepare(&fixture->log);
    fixture->log.config.durable_streams.path = "/v1/stream";
    fixture->log.config.durable_streams.max_bytes = 4 << 20;
    fixture->base = event_base_new();
    fixture->publisher = open_publisher(fixture->base, &fixture->log.config);
    create(fixture);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    publisher_close(fixture->publisher);
    event_base_free(fixture->base);
    test_log_remove(&fixture->log);
    for (size_t i = 0; i < MAX_REQUESTS; i++)
        buffer_free(&fixture->answers[i]);
    free(fixture);
    return 0;
}

static void a_producer_counts_from_zero_and_a_repeat_stores_nothing(void **state)
{
    struct fixture *fixture = *state;
    submit(fixture, from("p", 7, 1), "conflict next=0");
    submit(fixture, from("p", 7, 0), "stored tail=1 epoch=7 last=0");
    submit(fixture, from("p", 7, 1), "stored tail=2 epoch=7 last=1");
    submit(fixture, from("p", 7, 1), "ok tail=2 epoch=7 last=1");
    submit(fixture, from("p", 7, 0), "ok tail=2 epoch=7 last=1");
    submit(fixture, from("p", 7, 3), "conflict next=2");
    submit(fixture, from("q", 0, 0), "stored tail=3 epoch=0 last=0");
    submit(fixture, from("p", 7, 2), "stored tail=4 epoch=7 last=2");
    check_answers(fixture);
}

static void a_new_epoch_starts_at_zero_and_shuts_out_the_old_one(void **state)
{
    struct fixture *fixture = *state;
    submit(fixture, from("p", 1, 0), "stored tail=1 epoch=1 last=0");
    submit(fixture, from("p", 2, 1), "bad_request");
    submit(fixture, from("p", 1, 1), "stored tail=2 epoch=1 last=1");
    submit(fixture, from("p", 2, 0), "stored tail=3 epoch=2 last=0");
    submit(fixture, from("p", 1, 2), "forbidden epoch=2");
    submit(fixture, from("p", 1, 0), "forbidden epoch=2");
    check_answers(fixture);
}

static void a_repeat_is_found_before_stream_seq_and_a_refusal_uses_no_number(void **state)
{
    struct fixture *fixture = *state;
    struct durable_request request = from("p", 0, 0);
    request.sequence = TEXT("2");
    submit(fixture, request, "stored tail=1 epoch=0 last=0");
    submit(fixture, request, "ok tail=1 epoch=0 last=0");
    request.producer.sequence = 1;
    request.sequence = TEXT("10");
    submit(fixture, request, "conflict");
    request.sequence = TEXT("3");
    submit(fixture, request, "stored tail=2 epoch=0 last=1");
    check_answers(fixture);
}

static void a_closed_stream_accepts_only_the_request_that_closed_it(void **state)
{
    struct fixture *fixture = *state;
    struct durable_request closing = from("p", 0, 1);
    closing.closes = true;
    submit(fixture, from("p", 0, 0), "stored tail=1 epoch=0 last=0");
    submit(fixture, closing, "stored tail=2 epoch=0 last=1 closed");
    submit(fixture, closing, "ok tail=2 epoch=0 last=1 closed");
    submit(fixture, from("p", 0, 0), "conflict tail=2 closed");
    submit(fixture, from("q", 0, 1), "conflict tail=2 closed");
    check_answers(fixture);
}

static void a_stream_that_is_created_again_has_no_producers(void **state)
{
    struct fixture *fixture = *state;
    submit(fixture, from("p", 5, 0), "stored tail=1 epoch=5 last=0");
    submit(fixture, (struct durable_request){.verb = DURABLE_DELETE}, "ok");
    submit(fixture, from("p", 5, 1), "not_found");
    create(fixture);
    submit(fixture, from("p", 0, 0), "stored tail=1 epoch=0 last=0");
    check_answers(fixture);
}

#define rules_tests(name)                                     \
    cmocka_unit_test_setup_teardown(name, set_up, tear_down), \
        ((struct CMUnitTest){#name " in one batch", name, set_up, tear_down, &one_batch})

int main(void)
{
    bool one_batch = true;
    const struct CMUnitTest tests[] = {
        rules_tests(a_producer_counts_from_zero_and_a_repeat_stores_nothing),
        rules_tests(a_new_epoch_starts_at_zero_and_shuts_out_the_old_one),
        rules_tests(a_repeat_is_found_before_stream_seq_and_a_refusal_uses_no_number),
        rules_tests(a_closed_stream_accepts_only_the_request_that_closed_it),
        rules_tests(a_stream_that_is_created_again_has_no_producers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
