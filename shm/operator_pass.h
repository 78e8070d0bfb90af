/* The pass: a random token with which a client of the admin socket can subscribe to any topic on
 * this node. The master writes it into the shared memory of worker_load.h, where the workers
 * compare it. It grants nothing else, and it is worthless on another node or after a restart. */
#pragma once

#include "base/util/text.h"

#define OPERATOR_PASS_BYTES 38
#define OPERATOR_PASS_MS 10000

struct worker_load;

/* Writes a pass that is valid for OPERATOR_PASS_MS. One that is still valid is extended, so that
 * several clients can use it at once. Returns false if the kernel gives no random bytes. */
bool operator_pass_issue(struct worker_load *load, char out[OPERATOR_PASS_BYTES]);
bool operator_pass_is_valid(const struct worker_load *load, struct text token);
