/* Publishes by HTTP POST or on an admin socket, pipelined, with a window of events in flight.
 * Each topic belongs to one connection, so its events have one order. A refusal fails the run. */
#pragma once

#include "bench/load/link.h"

struct publishers;

struct publishers *publishers_new(struct loop *loop);

/* Connects and begins. Topics' sequences carry on from the previous time. */
void publishers_start(struct publishers *group, const struct options *options);

/* Sends what the window and the rate allow. Returns the milliseconds until the rate allows more,
 * or -1 if only input from the server can. */
int publishers_advance(struct publishers *group);

/* Sends no more. */
void publishers_stop(struct publishers *group);

/* True when nothing is left to send, and all that was sent is acknowledged. */
bool publishers_are_done(const struct publishers *group);

/* Since the last start. */
uint64_t publishers_acknowledged(const struct publishers *group);
