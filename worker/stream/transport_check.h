/* The audit's witness inside the worker. It sweeps the slab, asks nghttp2 about each live HTTP/2
 * stream, and marks those that it finds closed twice running. The master counts and repairs. */
#pragma once

#include "worker/context.h"

bool transport_check_start(struct worker *worker);
void transport_check_stop(struct worker *worker);

/* After a reload: does not wait out the old audit_interval. */
void transport_check_reconfigure(struct worker *worker);
