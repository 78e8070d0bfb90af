/* Opens a publisher that has no workers to wake and no streams to close. */
#pragma once

#include "broker/publish/publisher.h"
#include "tests/unit/support/unit.h"

static inline struct publisher *open_publisher(struct event_base *base, const struct config *config)
{
    struct error error;
    struct callback ignored = {ignore_callback, NULL};
    struct publisher *publisher =
        publisher_open(base, config, ignored, ignored, (struct close_handler){0}, &error);
    if (!publisher)
        fail_msg("%s", error.message);
    return publisher;
}
