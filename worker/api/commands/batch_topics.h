/* Finds the topics of a batch that auth.authorize_url must be asked about. */
#pragma once

#include "base/config/config.h"
#include "base/util/buffer.h"

#include <jansson.h>

/* The texts borrow from `names`. */
struct batch_topics {
    json_t *names;       /* an object, used as an ordered set */
    struct buffer texts; /* an array of struct text */
    size_t count;
};

/* Collects, once each, the topics of the lines that a subscriber's token would allow and that need
 * one. It passes over a malformed line, which the master refuses. Returns false if memory runs out.
 * Call batch_topics_free in either case. */
bool batch_topics_read(struct batch_topics *out, struct text body, const struct config *config);
void batch_topics_free(struct batch_topics *topics);
