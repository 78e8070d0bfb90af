/* Tells the service manager how the broker is doing. Without NOTIFY_SOCKET it does nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define NOTIFY_STATUS_BYTES 256

struct notifier {
    bool has_manager;
    uint64_t feed_interval_ms; /* of the watchdog; UINT64_MAX without one */
    uint64_t fed_ms, status_ms;
    char status[NOTIFY_STATUS_BYTES]; /* as last sent */
};

void notify_init(struct notifier *notifier);

void notify_ready(void);
void notify_reloading(void);
/* Asks to be given at least `needed_ms`. */
void notify_stopping(uint64_t needed_ms);

/* Call from the loop, at least every `feed_interval_ms`. */
void notify_feed_watchdog(struct notifier *notifier, uint64_t now_ms);

/* True about once a second: then pass a line to notify_status, which sends it if it is new. */
bool notify_wants_status(struct notifier *notifier, uint64_t now_ms);
void notify_status(struct notifier *notifier, const char *status);
