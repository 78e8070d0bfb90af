/* Rereads the configuration on a thread, so that a slow disk never holds the loop. One reload runs
 * at a time; requests that arrive meanwhile share the next, which sees the files as they are then.
 */
#pragma once

#include "admin/host.h"
#include "base/config.h"

struct event_base;
struct reload;

struct reload_hooks {
    void *context;
    void (*began)(void *context);
    /* Takes over a configuration that has passed settings_load, and completes once it is in use or
     * refused. */
    void (*apply)(void *context, struct config *config, struct completion completion);
    /* `problem` is NULL on success. */
    void (*ended)(void *context, const struct problem *problem);
};

/* Copies `path`, which is NULL for the defaults. NULL, with errno set, on failure. */
struct reload *reload_new(struct event_base *base, const char *path,
                          const struct reload_hooks *hooks);
/* Fails the requests that still wait. `apply` must owe no completion. Harmless for NULL. */
void reload_free(struct reload *reload);

/* The completion's `done` may be NULL. */
void reload_request(struct reload *reload, struct completion completion);
