/* The topic table over a real log and its compactor. */
#pragma once

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "broker/log/compaction/compactor.h"
#include "broker/topics/topic_table.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <stdlib.h>
#include <unistd.h>

/* The classes, of the topics under a/, b/, c/ and d/. */
enum {
    RECENT,
    LATEST,
    ALL,
    LIMITED,
    CLASSES
};
#define MAX_EVENTS 3

static const struct text selectors[CLASSES] = {{"a/*", 3}, {"b/*", 3}, {"c/*", 3}, {"d/*", 3}};

struct fixture {
    struct test_log log;
    struct config_class classes[CLASSES];
    struct event_base *base;
    struct topic_table *table;
    struct compactor *compactor;
    uint64_t deleted_through, deleted_topics;
    struct buffer expired; /* the topics whose timers fired */
};

static inline void on_deleted(void *context, uint64_t position, uint64_t topics)
{
    struct fixture *f = context;
    f->deleted_through = position;
    f->deleted_topics = topics;
}

static inline void on_expired(void *context, struct text topic, const struct topic_row *row,
                              enum topic_timer timer)
{
    (void)row;
    buffer_printf(&((struct fixture *)context)->expired, "%.*s:%s ", TEXT_FORMAT(topic),
                  timer == TOPIC_TIMER_TTL ? "ttl" : "finish");
}

static inline void remove_files(void *context)
{
    test_log_trim(&((struct fixture *)context)->log, clock_wall_us());
}

static inline void start(struct fixture *f)
{
    struct error error;
    f->log.writer = log_writer_open(&f->log.config, &error);
    assert_non_null(f->log.writer);
    f->table = topic_table_open(f->base, f->log.writer, &f->log.config, TEXT_ABSENT, &error);
    assert_non_null(f->table);
    topic_table_listen(f->table, &(struct topic_table_listener){f, on_expired, on_deleted, 0});
    f->compactor = compactor_new(f->base, f->log.writer, (struct callback){ignore_callback, f});
}

static inline void stop(struct fixture *f, bool orderly)
{
    if (orderly)
        assert_int_equal(topic_table_save(f->table), 0);
    compactor_free(f->compactor);
    topic_table_close(f->table);
    test_log_stop(&f->log, orderly);
}

static inline int set_up(void **state)
{
    logging_configure(LEVEL_ERROR, false);
    struct fixture *f = *state = calloc(1, sizeof *f);
    test_log_prepare(&f->log);
    const enum config_keep keep[CLASSES] = {KEEP_RECENT, KEEP_LATEST, KEEP_ALL, KEEP_RECENT};
    for (int i = 0; i < CLASSES; i++)
        f->classes[i] = (struct config_class){.topics = {&selectors[i], 1},
                                              .max_bytes = 128 << 10,
                                              .max_age_ms = 3600000,
                                              .keep = keep[i],
                                              .max_events = i == LIMITED ? MAX_EVENTS : 0};
    test_log_classes(&f->log, f->classes, CLASSES);
    f->log.config.history.erase_within_ms = 1;
    f->log.config.history.forget_after_ms = 3600000;
    f->base = event_base_new();
    start(f);
    return 0;
}

static inline int tear_down(void **state)
{
    struct fixture *f = *state;
    stop(f, false);
    event_base_free(f->base);
    test_log_remove(&f->log);
    buffer_free(&f->expired);
    free(f);
    return 0;
}

static inline void turn(struct fixture *f)
{
    event_base_loop(f->base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    compactor_poll(f->compactor);
    remove_files(f);
}

#define turn_until(f, condition)                                                \
    for (uint64_t end_ms = clock_monotonic_ms() + 20000; !(condition); turn(f)) \
    assert_true(usleep(50) == 0 && clock_monotonic_ms() < end_ms)

static inline uint64_t commit(struct fixture *f, struct record record, size_t data_bytes)
{
    static char data[4096];
    memset(data, 'x', data_bytes);
    return test_log_append(&f->log, record, TEXT_ABSENT, (struct text){data, data_bytes});
}

static inline uint64_t publish(struct fixture *f, const char *topic, struct record record)
{
    record.kind = record.kind ? record.kind : RECORD_EVENT;
    record.topics = text_from(topic);
    return commit(f, record, 1);
}

static inline struct topic_row row_of(struct fixture *f, const char *selector)
{
    struct topic_row row;
    assert_int_equal(topic_table_get(f->table, text_from(selector), &row), 0);
    return row;
}

static inline struct topic_loss loss_of(struct fixture *f, const char *selector, uint64_t after)
{
    struct topic_loss loss;
    assert_int_equal(
        topic_reader_loss(topic_table_reader(f->table), text_from(selector), after, true, &loss),
        INDEX_OK);
    return loss;
}

#define table_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
