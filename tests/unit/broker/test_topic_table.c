/* The topic table over a real log and its compactor. A seeded model checks what is readable, what
 * was lost and what counts against the budgets, through restarts, crashes and rebuilds. */
#include "base/os/logging.h"
#include "base/util/clock.h"
#include "broker/log/compaction/compactor.h"
#include "broker/topics/manifest.h"
#include "broker/topics/topic_table.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A topic is "C/N", where the letter C names its class. */
enum {
    RECENT,
    LATEST,
    ALL,
    LIMITED,
    CLASSES
};
#define PER_CLASS 6
#define TOPICS (CLASSES * PER_CLASS)
#define MAX_EVENTS 3
#define RECORDS 2500

static const struct text selectors[CLASSES] = {{"a/*", 3}, {"b/*", 3}, {"c/*", 3}, {"d/*", 3}};

struct model_record {
    uint32_t undeleted, readable; /* a bit for each topic */
    uint8_t list_index;
    bool is_event;
};

struct model_topic {
    uint64_t last_event, end, evicted;
};

struct fixture {
    struct test_log log;
    struct config_class classes[CLASSES];
    struct event_base *base;
    struct topic_table *table;
    struct compactor *compactor;
    uint64_t deleted_through, deleted_topics, last_deletion;
    struct buffer expired; /* the topics whose timers fired */

    struct model_record records[RECORDS + 2];
    struct model_topic topics[TOPICS];
    uint64_t last;
    bool was_rebuilt;
    uint64_t revived; /* events that a rebuild brought back; the log may not count them */
};

static void on_deleted(void *context, uint64_t position, uint64_t topics)
{
    struct fixture *f = context;
    f->deleted_through = position;
    f->deleted_topics = topics;
}

static void on_expired(void *context, struct text topic, const struct topic_row *row,
                       enum topic_timer timer)
{
    (void)row;
    buffer_printf(&((struct fixture *)context)->expired, "%.*s:%s ", TEXT_FORMAT(topic),
                  timer == TOPIC_TIMER_TTL ? "ttl" : "finish");
}

static void remove_files(void *context)
{
    test_log_trim(&((struct fixture *)context)->log, clock_wall_us());
}

static void do_nothing(void *context)
{
    (void)context;
}

static void start(struct fixture *f)
{
    struct error error;
    f->log.writer = log_writer_open(&f->log.config, &error);
    assert_non_null(f->log.writer);
    f->table = topic_table_open(f->base, f->log.writer, &f->log.config, TEXT_ABSENT, &error);
    assert_non_null(f->table);
    topic_table_listen(f->table, &(struct topic_table_listener){f, on_expired, on_deleted, 0});
    f->compactor = compactor_new(f->base, f->log.writer, (struct callback){do_nothing, f});
}

static void stop(struct fixture *f, bool orderly)
{
    if (orderly)
        assert_int_equal(topic_table_save(f->table), 0);
    compactor_free(f->compactor);
    topic_table_close(f->table);
    test_log_stop(&f->log, orderly);
}

static int set_up(void **state)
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

static int tear_down(void **state)
{
    struct fixture *f = *state;
    stop(f, false);
    event_base_free(f->base);
    test_log_remove(&f->log);
    buffer_free(&f->expired);
    free(f);
    return 0;
}

static void turn(struct fixture *f)
{
    event_base_loop(f->base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    compactor_poll(f->compactor);
    remove_files(f);
}

#define turn_until(f, condition)                                                \
    for (uint64_t end_ms = clock_monotonic_ms() + 20000; !(condition); turn(f)) \
    assert_true(usleep(50) == 0 && clock_monotonic_ms() < end_ms)

static uint64_t commit(struct fixture *f, struct record record, size_t data_bytes)
{
    static char data[4096];
    memset(data, 'x', data_bytes);
    return test_log_append(&f->log, record, TEXT_ABSENT, (struct text){data, data_bytes});
}

static uint64_t publish(struct fixture *f, const char *topic, struct record record)
{
    record.kind = record.kind ? record.kind : RECORD_EVENT;
    record.topics = text_from(topic);
    return commit(f, record, 1);
}

static struct topic_row row_of(struct fixture *f, const char *selector)
{
    struct topic_row row;
    assert_int_equal(topic_table_get(f->table, text_from(selector), &row), 0);
    return row;
}

static struct topic_loss loss_of(struct fixture *f, const char *selector, uint64_t after)
{
    struct topic_loss loss;
    assert_int_equal(
        topic_reader_loss(topic_table_reader(f->table), text_from(selector), after, true, &loss),
        INDEX_OK);
    return loss;
}

/* The model. */

static char *name_of(unsigned topic, char out[4])
{
    memcpy(out, (char[]){(char)('a' + topic / PER_CLASS), '/', (char)('0' + topic % PER_CLASS), 0},
           4);
    return out;
}

static void model_evict(struct fixture *f)
{
    const struct log_shared *shared = log_writer_shared(f->log.writer);
    for (uint64_t position = 1; position <= f->last; position++) {
        struct model_record *record = &f->records[position];
        if (!record->readable ||
            position > shared->segments.lists[record->list_index].evicted_through)
            continue;
        bool keeps = log_writer_limits(f->log.writer, record->list_index).keep == KEEP_LATEST;
        for (unsigned i = 0; i < TOPICS; i++) {
            struct model_topic *topic = &f->topics[i];
            if (!(record->readable >> i & 1) ||
                (keeps && (position == topic->last_event || position == topic->end)))
                continue;
            record->readable &= ~(1U << i);
            topic->evicted = max_u64(topic->evicted, position);
            topic->end = topic->end == position ? 0 : topic->end;
        }
    }
}

static void model_trim(struct fixture *f, unsigned topic)
{
    unsigned events = 0;
    for (uint64_t position = f->last; position > 0; position--)
        if (f->records[position].readable >> topic & 1 && ++events > MAX_EVENTS)
            f->records[position].readable = 0;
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
    if (f->topics[first].end || f->topics[second].end)
        return;
    char names[8];
    name_of(first, names)[3] = '\n';
    name_of(second, names + 4);
    struct record record = {.kind = is_end ? RECORD_END : RECORD_EVENT,
                            .topics = {names, first == second ? 3 : 7}};
    uint64_t position = f->last = commit(f, record, random_below(seed, 3000));
    uint32_t topics = 1U << first | 1U << second;
    f->records[position] = (struct model_record){
        topics, topics, log_writer_list_for(f->log.writer, record.topics), !is_end};
    if (is_end)
        f->topics[first].end = position;
    else
        f->topics[first].last_event = f->topics[second].last_event = position;
    if (first / PER_CLASS == LIMITED)
        model_trim(f, first);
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
    f->last = f->last_deletion =
        commit(f, (struct record){.kind = RECORD_DELETE, .topics = selector}, 0);
    for (uint64_t position = 1; position < f->last; position++) {
        f->records[position].readable &= ~topics;
        f->records[position].undeleted &= ~topics;
    }
    for (unsigned i = 0; i < TOPICS; i++)
        if (topics >> i & 1)
            f->topics[i] = (struct model_topic){0};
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
    assert_int_equal(topic_reader_forwards(topic_table_reader(f->table), text, 0, f->last, &page),
                     INDEX_OK);
    uint64_t events = 0;
    for (uint64_t position = 1, next = 0; position <= f->last; position++) {
        bool expected = f->records[position].readable >> topic & 1;
        bool is_listed = next < page.count && positions[next] == position;
        next += is_listed;
        if (expected != (is_listed && is_readable(f, text, position)))
            fail_msg("at %zu, %s should%s have %zu", (size_t)f->last, name, expected ? "" : " not",
                     (size_t)position);
        events += expected && f->records[position].is_event;
    }
    struct topic_row row = row_of(f, name);
    if (row.events != events)
        fail_msg("at %zu, %s counts %zu events, not %zu", (size_t)f->last, name, (size_t)row.events,
                 (size_t)events);
    assert_int_equal(row.end, f->topics[topic].end);

    /* After a crash, an event may count as trimmed although it was evicted first. */
    struct topic_loss loss = loss_of(f, name, 0);
    if (topic / PER_CLASS == LIMITED)
        return;
    if (f->was_rebuilt)
        assert_true(max_u64(max_u64(loss.evicted, loss.uncertain), loss.forgotten) >=
                    f->topics[topic].evicted);
    else
        assert_int_equal(loss.evicted, f->topics[topic].evicted);
}

static void check_totals(struct fixture *f)
{
    topic_table_finish_deletions(f->table, 20000);
    uint64_t events = 0;
    uint32_t in_use = 0;
    for (uint64_t position = 1; position <= f->last; position++) {
        events += f->records[position].readable && f->records[position].is_event;
        in_use |= f->records[position].readable;
    }
    assert_in_range(log_writer_usage(f->log.writer).events, events - f->revived, events);
    assert_int_equal(row_of(f, "*").topics, __builtin_popcount(in_use));
}

/* A rebuild may bring back an evicted entry that a file still holds, if the event that had replaced
 * it is gone. It must never bring back a deleted one. */
static void model_rebuild(struct fixture *f)
{
    f->was_rebuilt = true;
    for (unsigned topic = 0; topic < LIMITED * PER_CLASS; topic++) {
        char name[4];
        struct topic_row row = row_of(f, name_of(topic, name));
        struct model_topic *model = &f->topics[topic];
        for (int i = 0; i < 2; i++) {
            uint64_t kept = i ? row.kept_end : row.kept_event;
            if (kept >= row.first_readable && f->records[kept].undeleted >> topic & 1) {
                f->revived += !f->records[kept].readable;
                f->records[kept].readable |= 1U << topic;
                *(i ? &model->end : &model->last_event) = kept;
            }
        }
        if (!(f->records[model->last_event].readable >> topic & 1))
            model->last_event = row.last_event;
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
    while (f->last < RECORDS) {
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

/* Single behaviours. */

static void a_wildcard_deletion_hides_at_once_and_counts_in_slices(void **state)
{
    struct fixture *f = *state;
    char name[16];
    for (int i = 0; i < 2000; i++) {
        (void)snprintf(name, sizeof name, "x/%d", i);
        publish(f, name, (struct record){0});
    }
    uint64_t deletion = publish(f, "x/*", (struct record){.kind = RECORD_DELETE});
    assert_int_equal(row_of(f, "x/999").events, 0);
    assert_int_equal(loss_of(f, "*", 0).erased, deletion - 1);
    publish(f, "x/999", (struct record){0});
    turn_until(f, log_writer_usage(f->log.writer).events <= 2000);
    assert_true(log_writer_usage(f->log.writer).events > 1000);
    turn_until(f, f->deleted_through == deletion);
    assert_int_equal(f->deleted_topics, 2000);
    assert_int_equal(log_writer_usage(f->log.writer).events, 1);
    assert_int_equal(row_of(f, "x/999").events, 1);
}

static void a_lowered_max_events_reaches_topics_that_are_silent(void **state)
{
    struct fixture *f = *state;
    for (int i = 0; i < 500; i++)
        publish(f, "a/0", (struct record){0});
    f->classes[RECENT].max_events = 2;
    topic_table_configure(f->table, &f->log.config);
    turn_until(f, row_of(f, "a/0").events == 2);
    assert_int_equal(loss_of(f, "a/*", 0).trimmed, 498);
    assert_int_equal(log_writer_usage(f->log.writer).events, 2);
}

static void a_forgotten_topic_gives_a_gap_only_to_an_old_cursor(void **state)
{
    struct fixture *f = *state;
    uint64_t position = publish(f, "x/1", (struct record){0});
    test_log_expire(&f->log);
    assert_int_equal(loss_of(f, "x/1", 0).evicted, position);
    assert_int_equal(loss_of(f, "x/2", 0).evicted, 0);
    f->log.config.history.forget_after_ms = 1;
    topic_table_configure(f->table, &f->log.config);
    turn_until(f, row_of(f, "x/1").created == 0 && loss_of(f, "x/*", 0).evicted == 0);
    uint64_t created = publish(f, "x/1", (struct record){0});
    assert_int_equal(row_of(f, "x/1").created, created);
    for (int i = 0; i < 2; i++) {
        struct topic_loss loss = loss_of(f, i ? "x/*" : "x/1", 0);
        assert_true(loss.evicted == 0 && loss.uncertain == 0 && loss.forgotten == position);
    }
    assert_int_equal(loss_of(f, "x/1", position).forgotten, 0);
}

static void timers_fire_in_order_after_eviction_and_a_restart(void **state)
{
    struct fixture *f = *state;
    publish(f, "x/ttl", (struct record){.ttl_ms = 60});
    publish(f, "x/later", (struct record){.duration_ms = 3600000});
    publish(f, "x/touched", (struct record){.kind = RECORD_TOUCH, .duration_ms = 20});
    publish(f, "x/ended", (struct record){.duration_ms = 10});
    publish(f, "x/ended", (struct record){.kind = RECORD_END});
    publish(f, "x/unknown", (struct record){.kind = RECORD_TOUCH});
    uint64_t ttl_due_ms = row_of(f, "x/ttl").timer_ms,
             touch_due_ms = row_of(f, "x/touched").timer_ms;
    test_log_expire(&f->log);
    stop(f, true);
    start(f);
    assert_int_equal(topic_table_finish_timers(f->table), 2);
    assert_int_equal(row_of(f, "x/unknown").created, 0);
    struct text expected = touch_due_ms <= ttl_due_ms ? TEXT("x/touched:finish x/ttl:ttl ")
                                                      : TEXT("x/ttl:ttl x/touched:finish ");
    turn_until(f, f->expired.length >= expected.length);
    assert_text_equal(buffer_text(&f->expired), expected);
}

static uint64_t find_key(struct fixture *f, uint64_t now_us)
{
    struct idempotency_match match;
    assert_int_equal(topic_table_find_key(f->table, TEXT("k"), now_us, &match), 0);
    assert_true(match.position == 0 || match.digest == UINT64_MAX);
    return match.position;
}

static void a_key_lasts_ten_minutes_or_until_its_event_is_deleted(void **state)
{
    struct fixture *f = *state;
    uint64_t now_us = clock_wall_us(), end_us = now_us + IDEMPOTENCY_WINDOW_MS * UINT64_C(1000);
    struct record record = {.key = TEXT("k"), .digest = UINT64_MAX, .time_us = now_us};
    uint64_t position = publish(f, "x/1\nx/2", record);
    stop(f, true);
    start(f);
    assert_int_equal(find_key(f, end_us - 1000), position);
    assert_int_equal(find_key(f, end_us), 0);
    publish(f, "x/1", (struct record){.kind = RECORD_DELETE});
    assert_int_equal(find_key(f, now_us), position);
    publish(f, "x/*", (struct record){.kind = RECORD_DELETE});
    assert_int_equal(find_key(f, now_us), 0);
}

static void a_steady_rate_is_accurate_at_any_moment_and_decays(void **state)
{
    struct fixture *f = *state;
    uint64_t start_ms = clock_wall_ms() / 5000 * 5000 - 60000, now_ms = start_ms;
    struct topic_row row = {0};
    for (; now_ms < start_ms + 23000; now_ms += 10) {
        publish(f, "x", (struct record){.time_us = now_ms * 1000});
        row = row_of(f, "x");
        if (now_ms >= start_ms + 5000)
            assert_float_equal(topic_row_rate(&row, now_ms), 100, 0.5);
    }
    assert_float_equal(topic_row_rate(&row, now_ms + 2000), 60, 0.5);
    assert_true(topic_row_rate(&row, now_ms + 10000) == 0);
}

static void a_late_event_counts_and_a_clock_jump_resets_the_rate(void **state)
{
    struct fixture *f = *state;
    uint64_t start_ms = clock_wall_ms() / 5000 * 5000;
    publish(f, "x", (struct record){.time_us = start_ms * 1000});
    publish(f, "x", (struct record){.time_us = start_ms * 1000 - 1});
    struct topic_row row = row_of(f, "x");
    assert_float_equal(topic_row_rate(&row, start_ms), 0.4, 0.01);
    publish(f, "x", (struct record){.time_us = (start_ms - 3600000) * 1000});
    row = row_of(f, "x");
    assert_float_equal(topic_row_rate(&row, start_ms - 3600000), 0.2, 0.01);
}

#define table_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        table_test(the_table_matches_a_model_through_restarts_and_crashes),
        table_test(the_table_matches_a_model_through_rebuilds),
        table_test(a_wildcard_deletion_hides_at_once_and_counts_in_slices),
        table_test(a_lowered_max_events_reaches_topics_that_are_silent),
        table_test(a_forgotten_topic_gives_a_gap_only_to_an_old_cursor),
        table_test(timers_fire_in_order_after_eviction_and_a_restart),
        table_test(a_key_lasts_ten_minutes_or_until_its_event_is_deleted),
        table_test(a_steady_rate_is_accurate_at_any_moment_and_decays),
        table_test(a_late_event_counts_and_a_clock_jump_resets_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
