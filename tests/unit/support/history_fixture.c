/* The fixture evicts by setting one class's max_age to zero for a moment. */
#include "tests/unit/support/history_fixture.h"

#include "base/model/topic.h"
#include "broker/topics/topic_table.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>

#define LONG_AGE_MS 1000000000
#define AMPLE_BYTES (UINT64_C(1) << 30)

static const struct text CLASS_TOPICS[] = {{"a/2/x", 5},       {"b", 1},       {"a/1", 3},
                                           {"a/latest/*", 10}, {"a/few/*", 7}, {"a/all/*", 7}};

static void count_wake(void *context, uint32_t owner)
{
    struct history_fixture *fixture = context;
    fixture->wakes[owner]++;
}

void history_fixture_open(struct history_fixture *fixture, bool clustered)
{
    *fixture = (struct history_fixture){
        .classes = {{{CLASS_TOPICS, 2}, AMPLE_BYTES, LONG_AGE_MS},
                    {{CLASS_TOPICS + 2, 1}, AMPLE_BYTES, LONG_AGE_MS},
                    {{CLASS_TOPICS + 3, 1}, AMPLE_BYTES, LONG_AGE_MS, KEEP_LATEST},
                    {{CLASS_TOPICS + 4, 1},
                     AMPLE_BYTES,
                     LONG_AGE_MS,
                     KEEP_RECENT,
                     HISTORY_FIXTURE_MAX_EVENTS},
                    {{CLASS_TOPICS + 5, 1}, AMPLE_BYTES, LONG_AGE_MS, KEEP_ALL}},
    };
    test_log_prepare(&fixture->log);
    fixture->log.config.history.max_bytes = AMPLE_BYTES;
    fixture->log.config.history.max_age_ms = LONG_AGE_MS;
    fixture->log.config.history.classes = fixture->classes;
    fixture->log.config.history.class_count = COUNT_OF(fixture->classes);
    fixture->log.config.redis.url = clustered ? "redis://unused" : NULL;
    fixture->log.config.history.forget_after_ms = UINT64_MAX / 2;
    struct error error;
    assert_non_null(fixture->base = event_base_new());
    struct log_writer *writer = fixture->log.writer = log_writer_open(&fixture->log.config, &error);
    if (!writer ||
        !(fixture->table =
              topic_table_open(fixture->base, writer, &fixture->log.config, TEXT_ABSENT, &error)) ||
        !(fixture->topics = topic_reader_open(topic_table_descriptor(fixture->table),
                                              log_writer_folder(writer), true, &error)))
        fail_msg("%s", error.message);
    log_writer_note_complete(writer, 1);
    fixture->reader = test_log_reader(&fixture->log);
    assert_non_null(fixture->wake_filter = calloc(1, sizeof *fixture->wake_filter));
    fixture->log_tail =
        log_tail_new(fixture->reader, fixture->topics, fixture->wake_filter, count_wake, fixture);
    assert_non_null(fixture->log_tail);
}

void history_fixture_close(struct history_fixture *fixture)
{
    log_tail_free(fixture->log_tail);
    free(fixture->wake_filter);
    log_reader_close(fixture->reader);
    topic_reader_close(fixture->topics);
    topic_table_close(fixture->table);
    test_log_remove(&fixture->log);
    event_base_free(fixture->base);
}

unsigned history_fixture_class(struct text topic)
{
    for (unsigned i = 0; i < COUNT_OF(CLASS_TOPICS); i++) {
        if (selector_covers(CLASS_TOPICS[i], topic))
            return i == 0 ? 1 : i;
    }
    return 0;
}

static void commit(struct history_fixture *fixture, enum record_kind kind, struct text topics,
                   struct text data)
{
    struct record record = {.kind = kind, .time_us = ++fixture->last, .topics = topics};
    if (fixture->log.config.redis.url)
        record.id = (struct event_id){FIRST_CLUSTER_EPOCH, fixture->last};
    assert_int_equal(test_log_append(&fixture->log, record, TEXT_ABSENT, data), fixture->last);
}

uint64_t history_fixture_publish(struct history_fixture *fixture, struct text topics,
                                 struct text data)
{
    commit(fixture, RECORD_EVENT, topics, data);
    return fixture->last;
}

void history_fixture_finish(struct history_fixture *fixture, struct text topic)
{
    commit(fixture, RECORD_END, topic, TEXT("end"));
}

void history_fixture_delete(struct history_fixture *fixture, struct text selector)
{
    commit(fixture, RECORD_DELETE, selector, TEXT_ABSENT);
}

void history_fixture_maintain(struct history_fixture *fixture)
{
    topic_table_finish_deletions(fixture->table, 10000);
    assert_int_equal(topic_table_save(fixture->table), 0);
}

void history_fixture_make_lost_range(struct history_fixture *fixture, uint64_t count)
{
    for (; count > 0; count--)
        commit(fixture, RECORD_LOST_RANGE, TEXT(""), TEXT_ABSENT);
}

void history_fixture_evict(struct history_fixture *fixture, unsigned class, uint64_t through)
{
    uint64_t *max_age_ms = class == 0 ? &fixture->log.config.history.max_age_ms
                                      : &fixture->classes[class - 1].max_age_ms;
    *max_age_ms = 0;
    log_writer_configure(fixture->log.writer, &fixture->log.config);
    test_log_trim(&fixture->log, through);
    *max_age_ms = LONG_AGE_MS;
    log_writer_configure(fixture->log.writer, &fixture->log.config);
}

struct subscription *history_fixture_subscribe(struct history_fixture *fixture,
                                               const struct subscribe_options *options,
                                               uint32_t owner, struct buffer *out)
{
    const struct subscription_start start = {
        .owner = owner, .stream_id = TEXT("s"), .now_ms = fixture->now_ms};
    struct subscription *subscription = subscription_open(fixture->log_tail, options, &start, out);
    assert_non_null(subscription);
    return subscription;
}

void history_fixture_catch_up(struct history_fixture *fixture)
{
    enum log_tail_progress progress;
    do
        progress = log_tail_poll(fixture->log_tail, 100);
    while (progress == LOG_TAIL_MORE);
    assert_int_equal(progress, LOG_TAIL_CAUGHT_UP);
}
