/* A function to call, and the argument to pass to it. A module uses one to notify a module in a
 * higher layer, which it cannot include. */
#pragma once

struct callback {
    void (*function)(void *context);
    void *context;
};

static inline void callback_call(struct callback callback)
{
    callback.function(callback.context);
}
