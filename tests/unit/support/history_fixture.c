/* The feed's test rig. It evicts by letting one class's max_age drop to nothing for a moment. */
#include "tests/unit/support/history_fixture.h"

#include "tests/unit/support/unit.h"

#define LONG_AGE_MS 1000000000
#define AMPLE_BYTES (UINT64_C(1) << 30)

static const struct text CLASS_TOPICS[] = {{"a/2/x", 5}, {"b", 1}, {"a/1", 3}};

static void count_wake(void *context, uint32_t owner)
{
    struct rig *rig = context;
    rig->wakes[owner]++;
}

void rig_open(struct rig *rig, bool clustered)
{
    *rig = (struct rig){
        .classes = {{{CLASS_TOPICS, 2}, AMPLE_BYTES, LONG_AGE_MS},
                    {{CLASS_TOPICS + 2, 1}, AMPLE_BYTES, LONG_AGE_MS}},
    };
    test_log_prepare(&rig->log);
    rig->log.config.history.max_bytes = AMPLE_BYTES;
    rig->log.config.history.max_age_ms = LONG_AGE_MS;
    rig->log.config.history.classes = rig->classes;
    rig->log.config.history.class_count = COUNT_OF(rig->classes);
    rig->log.config.redis.url = clustered ? "redis://unused" : NULL;
    test_log_start(&rig->log);
    rig->reader = test_log_reader(&rig->log);
    rig->log_tail = log_tail_new(rig->reader, count_wake, rig);
    assert_non_null(rig->log_tail);
}

void rig_close(struct rig *rig)
{
    log_tail_free(rig->log_tail);
    log_reader_close(rig->reader);
    test_log_remove(&rig->log);
}

unsigned rig_class(struct text topic)
{
    if (text_equals(topic, CLASS_TOPICS[2]))
        return 2;
    return text_equals(topic, CLASS_TOPICS[0]) || text_equals(topic, CLASS_TOPICS[1]);
}

static void commit(struct rig *rig, enum record_kind kind, struct text topics, struct text data)
{
    struct record record = {.kind = kind, .time_us = ++rig->last, .topics = topics};
    if (rig->log.config.redis.url)
        record.id = (struct event_id){FIRST_CLUSTER_EPOCH, rig->last};
    assert_int_equal(test_log_append(&rig->log, record, TEXT_ABSENT, data), rig->last);
}

uint64_t rig_publish(struct rig *rig, struct text topics, struct text data)
{
    commit(rig, RECORD_EVENT, topics, data);
    return rig->last;
}

void rig_finish(struct rig *rig, struct text topic)
{
    commit(rig, RECORD_END, topic, TEXT("end"));
}

void rig_make_lost_range(struct rig *rig, uint64_t count)
{
    for (; count > 0; count--)
        commit(rig, RECORD_LOST_RANGE, TEXT(""), TEXT_ABSENT);
}

void rig_evict(struct rig *rig, unsigned class, uint64_t through)
{
    uint64_t *max_age_ms =
        class == 0 ? &rig->log.config.history.max_age_ms : &rig->classes[class - 1].max_age_ms;
    *max_age_ms = 0;
    log_writer_configure(rig->log.writer, &rig->log.config);
    test_log_trim(&rig->log, through);
    *max_age_ms = LONG_AGE_MS;
    log_writer_configure(rig->log.writer, &rig->log.config);
}

void rig_catch_up(struct rig *rig)
{
    enum log_tail_progress progress;
    do
        progress = log_tail_poll(rig->log_tail, 100);
    while (progress == LOG_TAIL_MORE);
    assert_int_equal(progress, LOG_TAIL_CAUGHT_UP);
}
