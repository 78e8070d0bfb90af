/* Compaction: kept events stay, deleted ones leave the disk, and a crash at any step changes
 * neither. */
#include "base/util/clock.h"
#include "broker/log/point.h"
#include "tests/unit/support/log_owner.h"
#include "tests/unit/support/unit.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYNCED_MARK S_IXUSR
static size_t unlinks_left = SIZE_MAX; /* later ones are left out, as after a kill */

/* NOLINTBEGIN: the linker chooses these names. */
int __real_fdatasync(int fd);
int __wrap_fdatasync(int fd);
int __real_unlinkat(int folder, const char *name, int flags);
int __wrap_unlinkat(int folder, const char *name, int flags);

int __wrap_fdatasync(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    assert_int_equal(fchmod(fd, status.st_mode | SYNCED_MARK), 0);
    return __real_fdatasync(fd);
}

int __wrap_unlinkat(int folder, const char *name, int flags)
{
    if (unlinks_left == 0)
        return 0;
    unlinks_left--;
    return __real_unlinkat(folder, name, flags);
}
/* NOLINTEND */

/* Empties an offsets file that has never been synced, as a power cut may. */
static int empty_if_unsynced(void *context, const char *name)
{
    const struct log_writer *writer = context;
    struct stat status;
    assert_int_equal(fstatat(writer->folder, name, &status, 0), 0);
    if (strstr(name, LOG_OFFSETS_SUFFIX) && !(status.st_mode & SYNCED_MARK))
        assert_int_equal(close(openat(writer->folder, name, O_WRONLY | O_TRUNC)), 0);
    return 0;
}

static struct segment_list *list_of(const struct log_owner *owner, const char *topic)
{
    return &owner->log.writer->lists[log_writer_list_for(owner->log.writer, text_from(topic))];
}

/* Every counted event is readable, the log counts exactly those, and nothing is lost. */
static void check(struct log_owner *owner)
{
    const struct log_writer *writer = owner->log.writer;
    uint64_t events = 0;
    uint64_t bytes = writer->lists[LOG_DELETION_LIST].live_bytes;
    for (uint64_t position = 1; position <= writer->shared->committed; position++) {
        events += log_owner_counts(owner, position);
        bytes += log_owner_counts(owner, position) ? owner->records.at[position].length : 0;
    }
    log_owner_check_readable(owner);
    assert_int_equal(log_writer_usage(writer).events, events);
    assert_int_equal(log_writer_usage(writer).bytes, bytes);
    assert_int_equal(writer->shared->lost_ranges_through, 0);
}

/* Publishes on 20 quiet topics, with a flood between them. Returns the quiet events' positions. */
static void publish_quiet_among_hot(struct log_owner *owner, uint64_t quiet[20])
{
    for (int i = 0; i < 20; i++) {
        char topic[32];
        (void)snprintf(topic, sizeof topic, "latest/%d", i);
        quiet[i] = log_owner_publish(owner, topic);
        for (int j = 0; j < 30; j++)
            log_owner_publish(owner, j % 10 ? "latest/hot" : "plain/hot");
    }
}

/* Ends a compaction as a kill would: it tells the writer nothing that could reach the disk. */
static void crash_during(struct log_owner *owner, struct compaction *compaction, bool rebuild)
{
    compaction_free(compaction);
    log_owner_crash(owner, rebuild);
}

/* Runs `stage` halves of steps: the file work of a step, and then its effect on the writer. */
static void run_to_stage(struct log_owner *owner, struct compaction *compaction, int stage)
{
    for (; stage >= 2; stage -= 2)
        assert_true(log_owner_step(owner, compaction));
    if (stage == 1 && compaction_step(compaction) == COMPACTION_DONE) {
        /* The old files are being removed: only the first has gone. */
        struct buffer names = {0};
        log_writer_take_files_to_delete(owner->log.writer, &names);
        names.length = 2 * sizeof(struct log_name);
        assert_int_equal(log_files_delete(owner->log.writer->folder, buffer_text(&names)), 0);
        buffer_free(&names);
    } else if (stage == 1) {
        compaction_work(compaction);
    }
}

static void a_crash_at_each_step_keeps_what_is_kept_and_erases_what_is_deleted(void **state)
{
    for (int round = 0; round < 16; round++) {
        log_owner_tear_down(state);
        log_owner_set_up(state);
        struct log_owner *owner = *state;
        uint64_t quiet[20];
        publish_quiet_among_hot(owner, quiet);
        log_owner_save(owner);
        log_owner_delete(owner, "latest/1");
        struct compaction *compaction = log_owner_plan(owner);
        assert_non_null(compaction);
        run_to_stage(owner, compaction, round / 2);
        crash_during(owner, compaction, round % 2);
        assert_int_equal(owner->was_resumed, round % 2 == 0);

        for (int pass = 0; pass < 2; pass++) {
            check(owner);
            for (int i = 0; i < 20; i++)
                assert_int_equal(log_owner_counts(owner, quiet[i]), i != 1);
            log_owner_compact(owner);
        }
        assert_false(log_owner_is_on_disk(owner, quiet[1]));
        assert_true(log_owner_is_on_disk(owner, quiet[0]));
    }
}

/* Runs a compaction up to a step. The last point names only the segments that it replaces. */
static struct compaction *compact_until(struct log_owner *owner, enum compaction_step step)
{
    uint64_t quiet[20];
    publish_quiet_among_hot(owner, quiet);
    log_owner_save(owner);
    struct compaction *compaction = log_owner_plan(owner);
    assert_non_null(compaction);
    while (compaction_step(compaction) != step)
        assert_true(log_owner_step(owner, compaction));
    return compaction;
}

static void a_point_is_used_after_a_power_cut_that_follows_a_compaction(void **state)
{
    struct log_owner *owner = *state;
    struct compaction *compaction = compact_until(owner, COMPACTION_DONE);
    struct log_writer *writer = owner->log.writer;
    assert_int_equal(log_files_list(writer->folder, empty_if_unsynced, writer), 0);
    crash_during(owner, compaction, false);
    assert_true(owner->was_resumed);
    check(owner);
}

static void a_point_is_used_after_a_kill_while_a_renamed_compaction_is_undone(void **state)
{
    for (size_t unlinks = 1; unlinks <= 2; unlinks++) {
        log_owner_tear_down(state);
        log_owner_set_up(state);
        struct log_owner *owner = *state;
        struct compaction *compaction = compact_until(owner, COMPACTION_RENAME);
        compaction_work(compaction);
        unlinks_left = unlinks;
        compaction_discard(compaction);
        unlinks_left = SIZE_MAX;
        crash_during(owner, compaction, false);
        assert_true(owner->was_resumed);
        check(owner);
    }
}

static void a_point_is_not_used_if_a_later_compaction_is_cut_short(void **state)
{
    struct log_owner *owner = *state;
    compaction_free(compact_until(owner, COMPACTION_DONE));
    const struct segment_list *list = list_of(owner, "latest/0");
    struct segment **compacted = list->segments;
    while ((*compacted)->shared->file.generation == 0)
        assert_true(++compacted < list->segments + list->count);
    int fd = openat(owner->log.writer->folder, segment_name(*compacted).text, O_WRONLY | O_TRUNC);
    assert_int_equal(close(fd), 0);
    log_owner_crash(owner, false);
    assert_false(owner->was_resumed);
}

static void erasing_reaches_the_open_segment_and_events_evicted_before(void **state)
{
    struct log_owner *owner = *state;
    uint64_t evicted = log_owner_publish(owner, "plain/secret");
    while (owner->records.at[evicted].state == OWNED_LIVE)
        log_owner_publish(owner, "plain/other");
    uint64_t newest = log_owner_publish(owner, "all/secret");
    log_owner_compact(owner);
    assert_true(log_owner_is_on_disk(owner, evicted) && log_owner_is_on_disk(owner, newest));

    log_owner_delete(owner, "plain/secret");
    log_owner_delete(owner, "all/secret");
    log_owner_compact(owner);
    assert_false(log_owner_is_on_disk(owner, evicted) || log_owner_is_on_disk(owner, newest));
    log_owner_publish(owner, "all/secret");
    log_owner_crash(owner, true);
    check(owner);
}

static void a_deletion_is_not_evicted_before_its_events_are_erased(void **state)
{
    struct log_owner *owner = *state;
    uint64_t event = log_owner_publish(owner, "all/1");
    log_owner_delete(owner, "all/1");
    test_log_expire(&owner->log);
    log_owner_save(owner);
    log_owner_crash(owner, true);
    assert_int_equal(owner->records.at[event].state, OWNED_DELETED);

    log_owner_compact(owner);
    test_log_expire(&owner->log);
    assert_int_equal(owner->log.writer->lists[LOG_DELETION_LIST].count, 0);
}

static void a_compaction_is_undone_if_its_point_cannot_be_saved(void **state)
{
    struct log_owner *owner = *state;
    uint64_t quiet[20];
    publish_quiet_among_hot(owner, quiet);
    log_owner_save(owner);
    struct compaction *compaction = log_owner_plan(owner);
    log_owner_step(owner, compaction);
    assert_true(owner->wants_point);
    log_point_finish(owner->log.writer, log_point_new(owner->log.writer), false);
    compaction_advance(compaction);
    log_owner_step(owner, compaction);
    assert_int_equal(compaction_step(compaction), COMPACTION_FAILED);
    crash_during(owner, compaction, false);
    assert_true(owner->was_resumed);
    assert_int_equal(list_of(owner, "latest/0")->segments[0]->shared->file.generation, 0);
    check(owner);
}

static void kept_events_expire_once_their_class_stops_keeping(void **state)
{
    struct log_owner *owner = *state;
    uint64_t quiet[20];
    publish_quiet_among_hot(owner, quiet);
    test_log_expire(&owner->log);
    log_owner_compact(owner);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 21);

    owner->classes[0].keep = KEEP_RECENT;
    log_writer_configure(owner->log.writer, &owner->log.config);
    log_owner_save(owner);
    log_owner_crash(owner, false);
    check(owner);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 21);
    test_log_expire(&owner->log);
    assert_int_equal(log_writer_usage(owner->log.writer).events, 0);
    assert_int_equal(list_of(owner, "latest/0")->count, 0);
}

static void frequent_erasing_does_not_multiply_segments(void **state)
{
    struct log_owner *owner = *state;
    owner->classes[1].max_bytes = 1 << 20;
    log_writer_configure(owner->log.writer, &owner->log.config);
    for (int i = 0; i < 100; i++) {
        log_owner_publish(owner, "all/stays");
        log_owner_publish(owner, "all/goes");
        log_owner_delete(owner, "all/goes");
        log_owner_compact(owner);
        assert_true(list_of(owner, "all/stays")->count <= 2);
    }
    check(owner);
}

/* What is known without the log: each topic's newest event since its last deletion. */
struct truth {
    uint64_t newest[3][12];
    uint64_t deleted[OWNER_POSITIONS];
    size_t deleted_count;
};

static void change_a_topic(struct log_owner *owner, struct truth *truth, uint64_t *seed)
{
    static const char *const classes[] = {"latest", "all", "plain"};
    int class = (int[]){0, 0, 0, 0, 1, 2, 2}[random_below(seed, 7)];
    unsigned number = random_below(seed, 4) ? 0 : random_below(seed, 12);
    char topic[16];
    (void)snprintf(topic, sizeof topic, "%s/%u", classes[class], number);
    uint64_t *newest = &truth->newest[class][number];
    if (random_below(seed, class == 1 ? 8 : 150) != 0) {
        *newest = log_owner_publish(owner, topic);
        return;
    }
    log_owner_delete(owner, topic);
    if (*newest)
        truth->deleted[truth->deleted_count++] = *newest;
    *newest = 0;
}

static void check_truth(struct log_owner *owner, const struct truth *truth)
{
    check(owner);
    for (size_t class = 0; class < 2; class ++)
        for (size_t i = 0; i < 12; i++)
            assert_true(!truth->newest[class][i] ||
                        log_owner_counts(owner, truth->newest[class][i]));
    for (size_t i = 0; i < truth->deleted_count; i++)
        assert_false(log_owner_counts(owner, truth->deleted[i]));
}

static void run_at_random(struct log_owner *owner, struct truth *truth, uint64_t seed)
{
    struct compaction *compaction = NULL;
    for (int i = 0; i < 3000; i++) {
        change_a_topic(owner, truth, &seed);
        if (owner->wants_point && random_below(&seed, 8) == 0)
            log_owner_save(owner);
        if (!compaction) {
            compaction = log_owner_plan(owner);
        } else if (random_below(&seed, 2) && !log_owner_step(owner, compaction)) {
            assert_int_equal(compaction_error(compaction), 0);
            compaction_free(compaction);
            compaction = NULL;
        }
        for (size_t j = 0; j < LOG_DELETION_LIST; j++) {
            const struct segment_list *list = &owner->log.writer->lists[j];
            assert_true(list->file_bytes <= 2 * list->state.max_bytes && list->count <= 80);
        }
        if (random_below(&seed, 100) != 0)
            continue;
        check_truth(owner, truth);
        if (compaction && random_below(&seed, 2))
            compaction_work(compaction);
        bool rebuild = random_below(&seed, 4) == 0;
        bool has_point = owner->saved_point.length > 0;
        crash_during(owner, compaction, rebuild);
        compaction = NULL;
        assert_int_equal(owner->was_resumed, has_point && !rebuild);
        check_truth(owner, truth);
    }
    crash_during(owner, compaction, false);
}

static void random_changes_compactions_and_crashes_agree_with_a_model(void **state)
{
    for (uint64_t seed = first_seed(); seed < first_seed() + 3; seed++) {
        log_owner_tear_down(state);
        log_owner_set_up(state);
        struct log_owner *owner = *state;
        static struct truth truth;
        memset(&truth, 0, sizeof truth);
        run_at_random(owner, &truth, seed);
        log_owner_compact(owner);
        check_truth(owner, &truth);
        assert_true(truth.deleted_count > 10);
        for (size_t i = 0; i < truth.deleted_count; i++)
            assert_false(log_owner_is_on_disk(owner, truth.deleted[i]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        owner_test(a_crash_at_each_step_keeps_what_is_kept_and_erases_what_is_deleted),
        owner_test(a_point_is_used_after_a_power_cut_that_follows_a_compaction),
        owner_test(a_point_is_used_after_a_kill_while_a_renamed_compaction_is_undone),
        owner_test(a_point_is_not_used_if_a_later_compaction_is_cut_short),
        owner_test(erasing_reaches_the_open_segment_and_events_evicted_before),
        owner_test(a_deletion_is_not_evicted_before_its_events_are_erased),
        owner_test(a_compaction_is_undone_if_its_point_cannot_be_saved),
        owner_test(kept_events_expire_once_their_class_stops_keeping),
        owner_test(frequent_erasing_does_not_multiply_segments),
        owner_test(random_changes_compactions_and_crashes_agree_with_a_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
