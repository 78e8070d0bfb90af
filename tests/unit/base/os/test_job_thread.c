/* The job thread: the order of results, and giving up on a job that hangs. */
#include "base/os/job_thread.h"
#include "base/util/text.h"
#include "tests/unit/support/unit.h"

#include <event2/event.h>
#include <semaphore.h>

static struct job_thread *thread;
static struct job jobs[3];
static size_t done_count;
static sem_t started, may_return, discarded;

static void do_nothing(struct job *job)
{
    (void)job;
}

static void free_thread_after_last(struct job *job)
{
    assert_ptr_equal(job, &jobs[done_count++]);
    if (done_count == COUNT_OF(jobs))
        job_thread_free(thread);
}

static void results_come_in_order_and_the_last_may_free_the_thread(void **state)
{
    (void)state;
    struct event_base *base = event_base_new();
    thread = job_thread_new(base);
    assert_non_null(thread);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i] = (struct job){.run = do_nothing, .done = free_thread_after_last};
        job_thread_submit(thread, &jobs[i]);
    }
    assert_true(job_thread_wait_for_result(thread, 20000));
    assert_int_equal(done_count, 0);
    event_base_dispatch(base);
    assert_int_equal(done_count, COUNT_OF(jobs));
    event_base_free(base);
}

static void hang(struct job *job)
{
    (void)job;
    sem_post(&started);
    sem_wait(&may_return);
}

static void discard(struct job *job)
{
    (void)job;
    sem_post(&discarded);
}

static void an_abandoned_thread_discards_its_jobs_when_the_hung_one_returns(void **state)
{
    (void)state;
    sem_init(&started, 0, 0);
    sem_init(&may_return, 0, 0);
    sem_init(&discarded, 0, 0);
    struct event_base *base = event_base_new();
    thread = job_thread_new(base);
    assert_non_null(thread);
    for (size_t i = 0; i < COUNT_OF(jobs); i++) {
        jobs[i] = (struct job){.run = hang, .discard = discard};
        job_thread_submit(thread, &jobs[i]);
    }
    struct timespec deadline = {.tv_sec = time(NULL) + 20};
    assert_int_equal(sem_timedwait(&started, &deadline), 0);
    assert_false(job_thread_wait_for_result(thread, 10));
    job_thread_abandon(thread);
    event_base_free(base);
    assert_int_equal(sem_trywait(&discarded), -1);

    sem_post(&may_return);
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_int_equal(sem_timedwait(&discarded, &deadline), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(results_come_in_order_and_the_last_may_free_the_thread),
        cmocka_unit_test(an_abandoned_thread_discards_its_jobs_when_the_hung_one_returns),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
