/* The scheduling policy of the master.
 *
 * By default, the kernel may stop a worker the moment that it wakes the master. Where they share a
 * core, the master then commits two or three events at a time, and each commit costs two context
 * switches. Under SCHED_BATCH the master has the same share of the CPU, but waits until the worker
 * blocks or its time slice ends. Where a core is idle, the policy changes nothing.
 *
 * Only speed depends on these calls, so they ignore failure. */
#pragma once

/* Changes the calling thread, and the threads that it starts later, from the default policy to
 * SCHED_BATCH. Any other policy was an operator's choice, and stays. */
void scheduling_use_batch(void);

/* Undoes that in a child process. It is async-signal-safe. */
void scheduling_use_default(void);
