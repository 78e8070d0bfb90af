/* A request to close streams on this node. It comes from a revocation, or from a close command on
 * another node of the cluster. It travels up the layers, from the cluster through the publisher to
 * the workers, so each layer is given a handler to call. */
#pragma once

#include "base/model/revocations.h"
#include "base/model/stream_filter.h"
#include "base/os/completion.h"

/* Exactly one of the two fields is set. The handler borrows it for the length of the call. */
struct close_request {
    const struct revocation *revocation; /* refuse the subject's tokens, and close its streams */
    const struct stream_filter *filter;  /* close the streams that match */
};

struct close_handler {
    void (*function)(void *context, struct close_request request, struct completion completion);
    void *context;
};

static inline void close_handler_call(struct close_handler handler, struct close_request request,
                                      struct completion completion)
{
    handler.function(handler.context, request, completion);
}
