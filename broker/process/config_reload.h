/* Rereads the configuration on a thread, so that a slow disk never holds the loop. One reload runs
 * at a time; requests that arrive meanwhile share the next, which sees the files as they are then.
 */
#pragma once

#include "base/config/config.h"
#include "base/os/completion.h"

struct event_base;
struct reload;

struct reload_hooks {
    void *context;
    /* Returns the configuration in use, which must last until `apply` or `ended`. */
    const struct config *(*began)(void *context);
    /* Takes over a configuration that has passed settings_reload; completes once it is in use. */
    void (*apply)(void *context, struct config *config, struct completion completion);
    /* `problem` is NULL on success. */
    void (*ended)(void *context, const struct error *error);
};

/* NULL, with errno set, on failure. */
struct reload *reload_new(struct event_base *base, const struct reload_hooks *hooks);
/* Fails the requests that still wait; `apply` must owe no completion. False if the thread hangs on
 * a file: it then keeps the configuration until the process ends. Harmless for NULL. */
bool reload_free(struct reload *reload);

/* The completion's `done` may be NULL. */
void reload_request(struct reload *reload, struct completion completion);
