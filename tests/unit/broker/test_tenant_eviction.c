/* Evicting for a tenant while reads of the log fail. The linker sends the topic table's calls of
 * log_writer_read through this file; see mk/test.mk. */
#include "base/os/logging.h"
#include "broker/topics/topic_table.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>

#define BUDGET_BYTES 4096
#define EVENTS 40
#define MIXED "org/a/mixed"

/* Of the reads of the record at `position`, the one with the number `failing` fails. */
static struct {
    uint64_t position;
    unsigned count, failing;
} reads;

/* NOLINTBEGIN: the linker chooses these names. */
enum log_step __real_log_writer_read(struct log_writer *log, uint64_t position,
                                     struct log_entry *out);
enum log_step __wrap_log_writer_read(struct log_writer *log, uint64_t position,
                                     struct log_entry *out);
enum log_step __wrap_log_writer_read(struct log_writer *log, uint64_t position,
                                     struct log_entry *out)
{
    if (position == reads.position && ++reads.count == reads.failing)
        return LOG_RETRY;
    return __real_log_writer_read(log, position, out);
}
/* NOLINTEND */

static struct topic_row row_of(struct topic_table *table, const char *topic)
{
    struct topic_row row;
    assert_int_equal(topic_table_get(table, text_from(topic), &row), 0);
    return row;
}

/* A kept event also has the topic MIXED, whose later events are not kept. Evicting one of those
 * would hide the kept one too, so the sweep reads the kept one again for each. */
static void exceed_the_budget(void)
{
    static const struct text kept_topics = {"org/a/kept", 10};
    static const struct config_class class = {
        .topics = {&kept_topics, 1}, .max_bytes = 1 << 20, .max_age_ms = 3600000, .keep = KEEP_ALL};
    struct test_log log;
    struct error error;
    test_log_prepare(&log);
    test_log_classes(&log, &class, 1);
    log.config.history.forget_after_ms = log.config.history.erase_within_ms = 3600000;
    log.config.tenants.topics = "org/{tenant}/*";
    log.config.tenants.prefix = TEXT("org/");
    log.config.tenants.max_bytes = BUDGET_BYTES;
    struct event_base *base = event_base_new();
    log.writer = log_writer_open(&log.config, &error);
    assert_non_null(log.writer);
    struct topic_table *table =
        topic_table_open(base, log.writer, &log.config, TEXT_ABSENT, &error);
    assert_non_null(table);

    char data[BUDGET_BYTES / 8] = "";
    memset(data, 'x', sizeof data - 1);
    reads.position = test_log_event(&log, "org/a/kept\n" MIXED, data);
    for (int i = 0; i < EVENTS; i++) {
        event_base_loop(base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
        test_log_event(&log, i < 2 ? MIXED : "org/a/other", data);
    }
    assert_true(row_of(table, "org/a/kept").first_readable <= reads.position);
    assert_true(row_of(table, MIXED).first_readable <= reads.position);
    assert_in_range(row_of(table, "org/a/other").events, 1, BUDGET_BYTES / sizeof data);

    topic_table_close(table);
    event_base_free(base);
    test_log_remove(&log);
}

static void a_failed_read_never_evicts_a_kept_event(void **unused)
{
    (void)unused;
    logging_configure(LEVEL_ERROR, false);
    do {
        reads.position = reads.count = 0;
        reads.failing++;
        exceed_the_budget();
    } while (reads.count >= reads.failing);
    /* The sweep reads it once for itself, and once for each later event of MIXED. */
    assert_true(reads.failing > 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_read_never_evicts_a_kept_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
