/* Reports the broker's state to systemd. Without NOTIFY_SOCKET these functions do nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NOTIFY_STATUS_BYTES 256

struct notifier {
    bool has_manager;
    bool is_serving;           /* between systemd_notify_ready and systemd_notify_stopping */
    uint64_t ping_interval_ms; /* how often to ping the watchdog; UINT64_MAX if there is none */
    uint64_t pinged_ms, status_ms;
    char status[NOTIFY_STATUS_BYTES]; /* the last status line that was sent */
};

void systemd_notify_init(struct notifier *notifier);

void systemd_notify_ready(struct notifier *notifier);
/* These two do nothing unless the broker is serving. The end of a reload is reported as READY=1,
 * which would be wrong during start-up or shutdown. */
void systemd_notify_reloading(const struct notifier *notifier);
void systemd_notify_reloaded(struct notifier *notifier);
/* Reports the start of the shutdown, and asks systemd to allow at least `needed_ms` for it. */
void systemd_notify_stopping(struct notifier *notifier, uint64_t needed_ms);

/* Pings the watchdog when that is due. Call this from the loop at least every ping_interval_ms. */
void systemd_notify_watchdog(struct notifier *notifier, uint64_t now_ms);

/* Returns true about once a second. The caller then passes a line to systemd_notify_status, which
 * sends it if it has changed. */
bool systemd_notify_wants_status(struct notifier *notifier, uint64_t now_ms);
void systemd_notify_status(struct notifier *notifier, const char *status);
