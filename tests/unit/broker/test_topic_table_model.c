/* A seeded model of the topic table. It checks what is readable, what was lost and what counts
 * against the budgets, through restarts, crashes and rebuilds. */
#include "broker/topics/manifest.h"
#include "tests/unit/broker/table_fixture.h"

#include <stdio.h>

/* A topic is "C/N", where the letter C names its class. */
#define PER_CLASS 6
#define TOPICS (CLASSES * PER_CLASS)
#define RECORDS 2500

struct model_record {
    uint32_t undeleted, readable; /* a bit for each topic */
    uint8_t list_index;
    bool is_event;
};

struct model_topic {
    uint64_t last_event, end, evicted;
};

static struct {
    struct model_record records[RECORDS + 2];
    struct model_topic topics[TOPICS];
    uint64_t last;
    bool was_rebuilt;
    uint64_t revived; /* events that a rebuild brought back; the log may not count them */
} model;

static char *name_of(unsigned topic, char out[4])
{
    memcpy(out, (char[]){(char)('a' + topic / PER_CLASS), '/', (char)('0' + topic % PER_CLASS), 0},
           4);
    return out;
}

static void model_evict(struct fixture *f)
{
    const struct log_shared *shared = log_writer_shared(f->log.writer);
    for (uint64_t position = 1; position <= model.last; position++) {
        struct model_record *record = &model.records[position];
        if (!record->readable ||
            position > shared->segments.lists[record->list_index].evicted_through)
            continue;
        bool keeps = log_writer_limits(f->log.writer, record->list_index).keep == KEEP_LATEST;
        for (unsigned i = 0; i < TOPICS; i++) {
            struct model_topic *topic = &model.topics[i];
            if (!(record->readable >> i & 1) ||
                (keeps && (position == topic->last_event || position == topic->end)))
                continue;
            record->readable &= ~(1U << i);
            topic->evicted = max_u64(topic->evicted, position);
            topic->end = topic->end == position ? 0 : topic->end;
        }
    }
}

static void model_trim(unsigned topic)
{
    unsigned events = 0;
    for (uint64_t position = model.last; position > 0; position--)
        if (model.records[position].readable >> topic & 1 && ++events > MAX_EVENTS)
            model.records[position].readable = 0;
}

/* The first topics of a class are busy, and the last is seldom used. */
static unsigned pick_topic(uint64_t *seed, unsigned classes)
{
    return random_below(seed, classes) * PER_CLASS +
           (random_below(seed, 40) ? random_below(seed, 2) : random_below(seed, PER_CLASS));
}

static void publish_at_random(struct fixture *f, uint64_t *seed, bool is_end)
{
    unsigned first = pick_topic(seed, is_end ? LIMITED : CLASSES);
    unsigned second = pick_topic(seed, LIMITED);
    if (is_end || first / PER_CLASS == LIMITED || random_below(seed, 3))
        second = first;
    if (model.topics[first].end || model.topics[second].end)
        return;
    char names[8];
    name_of(first, names)[3] = '\n';
    name_of(second, names + 4);
    struct record record = {.kind = is_end ? RECORD_END : RECORD_EVENT,
                            .topics = {names, first == second ? 3 : 7}};
    uint64_t position = model.last = commit(f, record, random_below(seed, 3000));
    uint32_t topics = 1U << first | 1U << second;
    model.records[position] = (struct model_record){
        topics, topics, log_writer_list_for(f->log.writer, record.topics), !is_end};
    if (is_end)
        model.topics[first].end = position;
    else
        model.topics[first].last_event = model.topics[second].last_event = position;
    if (first / PER_CLASS == LIMITED)
        model_trim(first);
}

static void delete_at_random(struct fixture *f, uint64_t *seed)
{
    unsigned topic = pick_topic(seed, CLASSES);
    char name[4];
    struct text selector = {name_of(topic, name), 3};
    uint32_t topics = 1U << topic;
    if (random_below(seed, 4) == 0) {
        selector = selectors[topic / PER_CLASS];
        topics = ((1U << PER_CLASS) - 1) << (topic - topic % PER_CLASS);
    }
    model.last = commit(f, (struct record){.kind = RECORD_DELETE, .topics = selector}, 0);
    for (uint64_t position = 1; position < model.last; position++) {
        model.records[position].readable &= ~topics;
        model.records[position].undeleted &= ~topics;
    }
    for (unsigned i = 0; i < TOPICS; i++)
        if (topics >> i & 1)
            model.topics[i] = (struct model_topic){0};
}

static bool is_readable(struct fixture *f, struct text topic, uint64_t position)
{
    struct log_entry entry;
    if (log_writer_read(f->log.writer, position, &entry) != LOG_ENTRY || entry.is_deletion)
        return false;
    enum topic_visibility visibility;
    assert_int_equal(topic_reader_visibility(topic_table_reader(f->table), topic, position,
                                             entry.past_eviction, &visibility),
                     INDEX_OK);
    return visibility == TOPIC_READABLE;
}

static void check_topic(struct fixture *f, unsigned topic)
{
    char name[4];
    struct text text = {name_of(topic, name), 3};
    /* Trimming waits until what a deletion hid has been released. */
    if (topic / PER_CLASS == LIMITED)
        topic_table_finish_deletions(f->table, 20000);
    static uint64_t positions[RECORDS];
    struct position_page page = {.positions = positions, .capacity = RECORDS};
    assert_int_equal(
        topic_reader_forwards(topic_table_reader(f->table), text, 0, model.last, &page), INDEX_OK);
    uint64_t events = 0;
    for (uint64_t position = 1, next = 0; position <= model.last; position++) {
        bool expected = model.records[position].readable >> topic & 1;
        bool is_listed = next < page.count && positions[next] == position;
        next += is_listed;
        if (expected != (is_listed && is_readable(f, text, position)))
            fail_msg("at %zu, %s should%s have %zu", (size_t)model.last, name,
                     expected ? "" : " not", (size_t)position);
        events += expected && model.records[position].is_event;
    }
    struct topic_row row = row_of(f, name);
    if (row.events != events)
        fail_msg("at %zu, %s counts %zu events, not %zu", (size_t)model.last, name,
                 (size_t)row.events, (size_t)events);
    assert_int_equal(row.end, model.topics[topic].end);

    /* After a crash, an event may count as trimmed although it was evicted first. */
    struct topic_loss loss = loss_of(f, name, 0);
    if (topic / PER_CLASS == LIMITED)
        return;
    if (model.was_rebuilt)
        assert_true(max_u64(max_u64(loss.evicted, loss.uncertain), loss.forgotten) >=
                    model.topics[topic].evicted);
    else
        assert_int_equal(loss.evicted, model.topics[topic].evicted);
}

static void check_totals(struct fixture *f)
{
    topic_table_finish_deletions(f->table, 20000);
    uint64_t events = 0;
    uint32_t in_use = 0;
    for (uint64_t position = 1; position <= model.last; position++) {
        events += model.records[position].readable && model.records[position].is_event;
        in_use |= model.records[position].readable;
    }
    assert_in_range(log_writer_usage(f->log.writer).events, events - model.revived, events);
    assert_int_equal(row_of(f, "*").topics, __builtin_popcount(in_use));
}

/* A rebuild may bring back an evicted entry that a file still holds, if the event that had replaced
 * it is gone. It must never bring back a deleted one. */
static void model_rebuild(struct fixture *f)
{
    model.was_rebuilt = true;
    for (unsigned topic = 0; topic < LIMITED * PER_CLASS; topic++) {
        char name[4];
        struct topic_row row = row_of(f, name_of(topic, name));
        struct model_topic *expected = &model.topics[topic];
        for (int i = 0; i < 2; i++) {
            uint64_t kept = i ? row.kept_end : row.kept_event;
            if (kept >= row.first_readable && model.records[kept].undeleted >> topic & 1) {
                model.revived += !model.records[kept].readable;
                model.records[kept].readable |= 1U << topic;
                *(i ? &expected->end : &expected->last_event) = kept;
            }
        }
        if (!(model.records[expected->last_event].readable >> topic & 1))
            expected->last_event = row.last_event;
    }
}

static void disturb(struct fixture *f, uint64_t *seed, bool may_rebuild)
{
    unsigned dice = random_below(seed, may_rebuild ? 4 : 2);
    if (dice == 3) {
        topic_table_finish_deletions(f->table, 20000);
        topic_table_report_damage(f->table);
        struct topic_row row;
        turn_until(f, topic_table_get(f->table, TEXT("a/0"), &row) == 0);
    }
    stop(f, dice == 0 || dice == 3);
    if (dice == 2) {
        char path[100];
        (void)snprintf(path, sizeof path, "%s/" MANIFEST_FILE, f->log.path);
        (void)unlink(path);
    }
    start(f);
    if (dice >= 2)
        model_rebuild(f);
}

static void run_model(struct fixture *f, uint64_t seed, bool may_rebuild)
{
    memset(&model, 0, sizeof model);
    while (model.last < RECORDS) {
        unsigned dice = random_below(&seed, 1000);
        if (dice < 8)
            disturb(f, &seed, may_rebuild);
        else if (dice < 20)
            delete_at_random(f, &seed);
        else if (dice < 200)
            turn(f);
        else
            publish_at_random(f, &seed, dice < 203);
        model_evict(f);
        if (dice % 10 == 0)
            check_topic(f, pick_topic(&seed, CLASSES));
        for (unsigned topic = 0; dice < 8 && topic < TOPICS; topic++)
            check_topic(f, topic);
        if (dice % 50 == 0)
            check_totals(f);
    }
}

static void the_table_matches_a_model_through_restarts_and_crashes(void **state)
{
    run_model(*state, first_seed(), false);
}

static void the_table_matches_a_model_through_rebuilds(void **state)
{
    run_model(*state, first_seed() + 1000, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        table_test(the_table_matches_a_model_through_restarts_and_crashes),
        table_test(the_table_matches_a_model_through_rebuilds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
