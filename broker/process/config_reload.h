/* Reloads the configuration. The files are read on a thread, so that a slow disk never blocks the
 * loop. Only one reload runs at a time. Requests that arrive meanwhile share the next reload, which
 * reads the files again. */
#pragma once

#include "base/config/config.h"
#include "base/os/completion.h"
#include "broker/process/systemd_notify.h"

struct event_base;
struct config_reload;

/* Takes ownership of a valid configuration, and calls the completion once it is in use. */
typedef void config_apply(void *context, struct config *config, struct completion completion);

/* `current` points to the owner's pointer to the configuration in use, which only `apply` may
 * replace. Starts a thread. Returns NULL, with errno set, on failure. */
struct config_reload *config_reload_new(struct event_base *base, struct config *const *current,
                                        struct notifier *notifier, config_apply *apply,
                                        void *context);
/* Fails the pending requests. A completion that was given to `apply` must have been called by now.
 * Returns false if the thread hangs on a file; the thread then still uses the current
 * configuration, which must not be freed. Does nothing for NULL. */
bool config_reload_free(struct config_reload *reload);

void config_reload_request(struct config_reload *reload, struct completion completion);
/* Call this several times a second. Once a second it looks for renewed certificates, and gives
 * `apply` the current configuration with those. */
void config_reload_watch_certificates(struct config_reload *reload, uint64_t now_ms);
/* True if no reload is running or waiting to run. */
bool config_reload_is_idle(const struct config_reload *reload);
