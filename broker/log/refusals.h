/* The errors for a publication that conflicts with one that is already in the log. A single node
 * and a cluster detect these conflicts in different places, and report them in the same words. */
#pragma once

#include "base/util/error.h"

/* The idempotency key was used for an event with different content. */
void refusal_key_conflict(struct error *error);
/* The topic is finished and takes no more events. */
void refusal_topic_finished(struct text topic, struct error *error);
