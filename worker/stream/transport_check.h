/* The part of the audit that runs inside the worker. It scans the stream table and asks nghttp2
 * about each live HTTP/2 stream. A stream that is found closed in two scans in a row is marked as
 * leaked. The master then counts it and has it ended. */
#pragma once

#include "worker/context.h"

bool transport_check_start(struct worker *worker);
void transport_check_stop(struct worker *worker);

/* Call this after a reload. It starts a scan now, rather than after the old audit_interval. */
void transport_check_reconfigure(struct worker *worker);
