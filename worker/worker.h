/* A worker process: one event loop, no threads, serving subscribers. */
#pragma once

/* Runs on WORKER_CHANNEL_FD until drained, and returns the exit status. It expects every signal
 * to be blocked, and leaves them so: the master alone decides when a worker stops. */
int worker_main(void);
