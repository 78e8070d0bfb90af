/* Makes the system calls directly, because musl's functions for them always fail. */
#include "base/os/scheduling.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static void change_policy(int from, int to)
{
    if (syscall(SYS_sched_getscheduler, 0) == from)
        (void)syscall(SYS_sched_setscheduler, 0, to, &(struct sched_param){0});
}

void scheduling_use_batch(void)
{
    change_policy(SCHED_OTHER, SCHED_BATCH);
}

void scheduling_use_default(void)
{
    change_policy(SCHED_BATCH, SCHED_OTHER);
}
