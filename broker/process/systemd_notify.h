/* Tells the service manager how the broker is doing. Without NOTIFY_SOCKET it does nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NOTIFY_STATUS_BYTES 256

struct notifier {
    bool has_manager;
    bool is_serving;           /* between systemd_notify_ready and systemd_notify_stopping */
    uint64_t ping_interval_ms; /* of the watchdog; UINT64_MAX without one */
    uint64_t pinged_ms, status_ms;
    char status[NOTIFY_STATUS_BYTES]; /* as last sent */
};

void systemd_notify_init(struct notifier *notifier);

void systemd_notify_ready(struct notifier *notifier);
/* These two do nothing unless the broker is serving. The end of a reload is reported as READY=1,
 * which would be wrong during start-up or shutdown. */
void systemd_notify_reloading(const struct notifier *notifier);
void systemd_notify_reloaded(struct notifier *notifier);
/* Asks to be given at least `needed_ms`. */
void systemd_notify_stopping(struct notifier *notifier, uint64_t needed_ms);

/* Call from the loop, at least every `ping_interval_ms`. */
void systemd_notify_watchdog(struct notifier *notifier, uint64_t now_ms);

/* True about once a second: then pass a line to systemd_notify_status, which sends it if it is new.
 */
bool systemd_notify_wants_status(struct notifier *notifier, uint64_t now_ms);
void systemd_notify_status(struct notifier *notifier, const char *status);
