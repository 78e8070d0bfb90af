/* Keeps the master's event loop running while a file call blocks.
 *
 * A write to the page cache normally takes a microsecond, far less than handing it to another
 * thread would. But on a frozen or overloaded file system it can block for minutes. So the master
 * makes such calls on its own thread, in "disk tasks" that run between two turns of the loop. If a
 * task waits in a DISK_CALL for more than some tens of milliseconds, a standby thread runs the loop
 * until that call returns. The two threads never run our code at the same time.
 *
 * Two rules follow:
 *  - At each DISK_CALL, whatever the loop's callbacks can reach must be in a consistent state.
 *  - Code that must not run in the middle of a disk task has to be a disk task itself. Tasks run
 *    one at a time, in order. Every `done` callback of a job thread runs as one. */
#pragma once

#include "base/os/callback.h"
#include "base/util/list.h"

#include <stdint.h>

struct event_base;

/* Set `callback`, and leave the rest zero. */
struct disk_task {
    struct callback callback;
    struct list link;
    bool is_scheduled;
};

/* Runs the task after this turn of the loop, unless it is already waiting to run. Outside
 * disk_task_run_loop it runs the task at once, so call it from an event's callback. */
void disk_task_schedule(struct disk_task *task);
void disk_task_cancel(struct disk_task *task);

/* Evaluates a call that may wait for the disk, and keeps its result and errno. Outside a disk task
 * it is a plain call. */
#define DISK_CALL(call)                 \
    __extension__({                     \
        disk_call_begin();              \
        __auto_type disk_result = call; \
        disk_call_end();                \
        disk_result;                    \
    })
void disk_call_begin(void);
void disk_call_end(void);

/* For how long the standby thread has been waiting for the present DISK_CALL; 0 if it is not. */
uint64_t disk_task_stalled_ms(void);

/* Like event_base_dispatch, but also runs the disk tasks. Returns true after event_base_loopbreak,
 * and false, with errno set, on failure. A process can have only one such loop. */
bool disk_task_run_loop(struct event_base *base);
