/* A worker process. It serves HTTP clients from one event loop, and has no threads. */
#pragma once

/* Runs the worker until it has drained, and returns the exit status. The master is reached through
 * CHANNEL_INHERITED_SIDE. Every signal must be blocked, and stays blocked, because the master alone
 * decides when a worker stops. */
int worker_main(void);
