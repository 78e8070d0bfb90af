/* Disk tasks: the loop goes on while one is blocked, and no other task overtakes it. */
#include "base/os/disk_task.h"
#include "base/os/loop.h"
#include "tests/unit/support/unit.h"

#include <errno.h>
#include <semaphore.h>
#include <time.h>

#define ROUNDS 3

static struct {
    struct event_base *base;
    struct disk_task blocking, other;
    sem_t disk_is_back;
    bool is_blocked;
    unsigned ticks_while_blocked, rounds, overtakings;
} rig;

static int fail_when_disk_is_back(void)
{
    struct timespec deadline = {.tv_sec = time(NULL) + 20};
    if (sem_timedwait(&rig.disk_is_back, &deadline) != 0)
        return 0;
    errno = EIO;
    return -1;
}

static void run_blocking_task(void *context)
{
    (void)context;
    rig.is_blocked = true;
    rig.ticks_while_blocked = 0;
    assert_int_equal(DISK_CALL(fail_when_disk_is_back()), -1);
    assert_int_equal(errno, EIO);
    assert_int_equal(disk_task_stalled_ms(), 0);
    rig.is_blocked = false;
    rig.rounds++;
}

static void run_other_task(void *context)
{
    (void)context;
    rig.overtakings += rig.is_blocked;
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
    disk_task_schedule(&rig.other);
    if (rig.rounds == ROUNDS)
        event_base_loopbreak(rig.base);
    else if (!rig.is_blocked)
        disk_task_schedule(&rig.blocking);
    else if (disk_task_stalled_ms() > 0 && ++rig.ticks_while_blocked == 5)
        sem_post(&rig.disk_is_back);
}

static void the_loop_runs_while_a_task_is_blocked_but_other_tasks_wait(void **state)
{
    (void)state;
    rig.base = event_base_new();
    rig.blocking.callback.function = run_blocking_task;
    rig.other.callback.function = run_other_task;
    sem_init(&rig.disk_is_back, 0, 0);
    struct event *tick = event_new(rig.base, -1, EV_PERSIST, on_tick, NULL);
    assert_true(loop_set_timer(tick, 1));
    assert_true(disk_task_run_loop(rig.base));
    assert_int_equal(rig.rounds, ROUNDS);
    assert_int_equal(rig.overtakings, 0);
    event_free(tick);
    event_base_free(rig.base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_loop_runs_while_a_task_is_blocked_but_other_tasks_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
