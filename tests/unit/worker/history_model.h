/* For test_history_model.c: a plain list of what was published, and of when each event stopped
 * being readable. Each operation is applied both to the list and to a real log. */
#pragma once

#include "base/model/topic.h"
#include "broker/topics/topic_table.h"
#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"

#define POSITIONS 2048
#define DEEP "1/2/3/4/5/6/7/8/"

/* Only the first SHARING_TOPICS are used in events with two topics. */
static const char *const TOPICS[] = {"a",          "a/1",      "a/2",     "a/2/x",
                                     "b",          DEEP "9/x", DEEP "y",  "a/latest/1",
                                     "a/latest/2", "a/few/1",  "a/few/2", "a/all/1"};
#define SHARING_TOPICS 7
enum {
    LATEST_CLASS = 3,
    FEW_CLASS,
    ALL_CLASS
};

/* Times are by the model's clock, and 0 for never. */
struct published {
    const char *topics[2]; /* none for a deletion, or a position in a lost range */
    const char *deleted;   /* a deletion's selector */
    unsigned class;
    size_t size;
    bool is_passed; /* by eviction, which may have kept it */
    uint64_t evicted_at, trimmed_at;
    uint64_t erased_at[2];    /* under each topic */
    uint64_t last_deleted_at; /* of any of its topics */
};

struct history_model {
    struct history_fixture fixture;
    uint64_t seed, clock, last;
    struct published published[POSITIONS];
};

static uint32_t random_up_to(struct history_model *model, size_t bound)
{
    return random_below(&model->seed, (uint32_t)bound);
}

static void append_data(struct buffer *out, uint64_t position, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_append(out, &"abcdefghijklmnopqrstuvw"[(position + i) % 23], 1);
}

static void set_once(uint64_t *time, uint64_t now)
{
    *time = *time ? *time : now;
}

/* A new event may push out its topic's kept event, or one beyond max_events. */
static void hide_older_events(struct history_model *model, const struct published *new)
{
    unsigned newer = 1;
    for (uint64_t position = model->last; position > 0; position--) {
        struct published *old = &model->published[position];
        if (old->topics[0] != new->topics[0] || old->erased_at[0])
            continue;
        if (new->class == LATEST_CLASS && old->is_passed)
            set_once(&old->evicted_at, model->clock);
        if (new->class == FEW_CLASS && !old->evicted_at && newer++ >= HISTORY_FIXTURE_MAX_EVENTS)
            set_once(&old->trimmed_at, model->clock);
    }
}

static void model_publish(struct history_model *model)
{
    size_t topic = random_up_to(model, COUNT_OF(TOPICS));
    size_t second = random_up_to(model, 3 * SHARING_TOPICS);
    struct published published = {
        .topics = {TOPICS[topic]},
        .class = history_fixture_class(text_from(TOPICS[topic])),
        .size =
            random_up_to(model, 12) ? random_up_to(model, 400) : 900 + random_up_to(model, 3000),
    };
    struct buffer topics = {0}, data = {0};
    buffer_printf(&topics, "%s", TOPICS[topic]);
    if (topic < SHARING_TOPICS && second < SHARING_TOPICS && second != topic)
        buffer_printf(&topics, "\n%s", published.topics[1] = TOPICS[second]);
    /* The master applies max_events only once a topic's deleted events have been released. */
    if (published.class == FEW_CLASS)
        topic_table_finish_deletions(model->fixture.table, 10000);
    hide_older_events(model, &published);
    append_data(&data, ++model->last, published.size);
    assert_int_equal(
        history_fixture_publish(&model->fixture, buffer_text(&topics), buffer_text(&data)),
        model->last);
    model->published[model->last] = published;
    buffer_free(&topics);
    buffer_free(&data);
}

/* True if the topic has an event after `position`, up to `through`. */
static bool has_successor(const struct history_model *model, const char *topic, uint64_t position,
                          uint64_t through)
{
    while (++position <= through) {
        if (model->published[position].topics[0] == topic ||
            model->published[position].topics[1] == topic)
            return true;
    }
    return false;
}

/* Each class keeps more than the one before, so it retains entries that are older than some evicted
 * ones. */
static void model_evict(struct history_model *model)
{
    unsigned class = random_up_to(model, ALL_CLASS);
    uint64_t kept = random_up_to(model, 10 + 30 * class);
    uint64_t through = model->last > kept ? model->last - kept : 0;
    history_fixture_evict(&model->fixture, class, through);
    for (uint64_t position = 1; position <= through; position++) {
        struct published *published = &model->published[position];
        if (!published->topics[0] || published->class != class || published->is_passed)
            continue;
        published->is_passed = true;
        if (class != LATEST_CLASS ||
            has_successor(model, published->topics[0], position, model->last))
            published->evicted_at = model->clock;
    }
}

static void model_delete(struct history_model *model, const char *selector)
{
    history_fixture_delete(&model->fixture, text_from(selector));
    for (uint64_t position = 1; position <= model->last; position++) {
        struct published *published = &model->published[position];
        for (size_t i = 0; i < 2 && published->topics[i]; i++) {
            if (selector_covers(text_from(selector), text_from(published->topics[i]))) {
                set_once(&published->erased_at[i], model->clock);
                published->last_deleted_at = model->clock;
            }
        }
    }
    model->published[++model->last].deleted = selector;
}

static void model_lose(struct history_model *model)
{
    uint64_t count = 1 + random_up_to(model, 3);
    history_fixture_make_lost_range(&model->fixture, count);
    model->last += count;
    model_publish(model);
}
