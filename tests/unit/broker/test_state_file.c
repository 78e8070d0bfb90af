/* Compaction of the state file: its work in each turn, and what happens between its slices. */
#include "base/util/clock.h"
#include "broker/publish/tables.h"
#include "tests/unit/support/test_log.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SUBJECT_BYTES 1000
#define SUBJECTS 2000 /* enough for several slices */
#define REPLACEMENT LOG_STATE_FILE ".new"
#define NOT_SAVED (-1)

static struct {
    struct test_log log;
    struct event_base *base;
    struct job_thread *thread;
    struct publish_tables tables;
    int folder;
    unsigned subjects;
} rig;

static void revoke_next_subject(void)
{
    char subject[SUBJECT_BYTES + 1];
    (void)snprintf(subject, sizeof subject, "%0*u", SUBJECT_BYTES, rig.subjects++);
    struct revocation revocation = {text_from(subject), clock_wall_us(), clock_wall_ms() + 3600000};
    assert_int_equal(publish_tables_add_revocation(&rig.tables, &revocation), REVOCATION_NEW);
}

static void on_saved(void *result, int errnum)
{
    assert_int_equal(*(int *)result, NOT_SAVED);
    *(int *)result = errnum;
}

static void save(int *result)
{
    *result = NOT_SAVED;
    state_file_save(&rig.tables.state_file, on_saved, result);
}

static bool note_subject(void *is_stored, const struct record *record)
{
    char digits[SUBJECT_BYTES + 1] = {0};
    text_copy(digits, record->topics);
    ((bool *)is_stored)[strtoul(digits, NULL, 10)] = true;
    return true;
}

static void assert_all_are_stored(void)
{
    bool is_stored[2 * SUBJECTS] = {0};
    assert_int_equal(state_file_load(rig.folder, note_subject, is_stored), 0);
    for (unsigned i = 0; i < rig.subjects; i++)
        assert_true(is_stored[i]);
}

/* Waits for the thread's job, and returns the size of the replacement after it. */
static off_t await_slice(void)
{
    struct stat status;
    assert_true(job_thread_wait_for_result(rig.thread, 20000));
    return fstatat(rig.folder, REPLACEMENT, &status, 0) == 0 ? status.st_size : 0;
}

static int set_up(void **state)
{
    (void)state;
    memset(&rig, 0, sizeof rig);
    struct error error;
    test_log_prepare(&rig.log);
    rig.base = event_base_new();
    rig.thread = job_thread_new(rig.base);
    rig.log.writer = log_writer_open(&rig.log.config, &error);
    assert_true(publish_tables_open(&rig.tables, rig.base, rig.log.writer, &rig.log.config,
                                    rig.thread, &error));
    rig.folder = log_writer_folder(rig.log.writer);
    while (rig.subjects < SUBJECTS)
        revoke_next_subject();
    state_file_save(&rig.tables.state_file, NULL, NULL);
    job_thread_wait(rig.thread);
    state_file_request_compaction(&rig.tables.state_file);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    job_thread_free(rig.thread);
    publish_tables_close(&rig.tables);
    test_log_remove(&rig.log);
    event_base_free(rig.base);
    return 0;
}

static void each_turn_writes_one_slice(void **state)
{
    (void)state;
    int result;
    off_t size = 0;
    save(&result);
    while (result == NOT_SAVED) {
        off_t before = size;
        size = await_slice();
        assert_true(size - before < STATE_FILE_SLICE_BYTES + 2 * SUBJECT_BYTES);
        assert_true(size > 0 || before > SUBJECTS * SUBJECT_BYTES - STATE_FILE_SLICE_BYTES);
        event_base_loop(rig.base, EVLOOP_ONCE);
    }
    assert_int_equal(result, 0);
    assert_all_are_stored();
}

static void what_is_saved_between_slices_is_in_the_new_file(void **state)
{
    (void)state;
    int first, second;
    save(&first);
    assert_true(await_slice() > 0);
    revoke_next_subject();
    save(&second);
    revoke_next_subject();
    job_thread_wait(rig.thread);
    assert_true(first == 0 && second == 0);
    assert_all_are_stored();
}

static void a_slice_that_fails_keeps_the_old_file_and_the_next_save_starts_again(void **state)
{
    (void)state;
    int result;
    revoke_next_subject();
    save(&result);
    await_slice();
    assert_int_equal(unlinkat(rig.folder, REPLACEMENT, 0), 0);
    job_thread_wait(rig.thread);
    assert_int_equal(result, ENOENT);
    assert_all_are_stored();

    save(&result);
    assert_true(await_slice() > 0);
    job_thread_wait(rig.thread);
    assert_int_equal(result, 0);
    assert_all_are_stored();
}

#define rig_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(each_turn_writes_one_slice),
        rig_test(what_is_saved_between_slices_is_in_the_new_file),
        rig_test(a_slice_that_fails_keeps_the_old_file_and_the_next_save_starts_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
