#include "broker/process/systemd_notify.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "base/util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#define FEEDS_PER_TIMEOUT 4
#define STATUS_INTERVAL_MS 1000

static void check(int result)
{
    if (result < 0)
        logging_warning("cannot notify the service manager: %s", strerror(-result));
}

void notify_init(struct notifier *notifier)
{
    uint64_t timeout_us;
    *notifier = (struct notifier){.has_manager = getenv("NOTIFY_SOCKET") != NULL,
                                  .feed_interval_ms = UINT64_MAX};
    if (sd_watchdog_enabled(true, &timeout_us) > 0)
        notifier->feed_interval_ms = timeout_us / 1000 / FEEDS_PER_TIMEOUT;
}

void notify_ready(void)
{
    check(sd_notify(false, "READY=1"));
}

void notify_reloading(void)
{
    check(sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_monotonic_us()));
}

void notify_stopping(uint64_t needed_ms)
{
    check(sd_notifyf(false, "STOPPING=1\nSTATUS=draining\nEXTEND_TIMEOUT_USEC=%" PRIu64,
                     needed_ms * 1000));
}

void notify_feed_watchdog(struct notifier *notifier, uint64_t now_ms)
{
    if (now_ms - notifier->fed_ms < notifier->feed_interval_ms)
        return;
    notifier->fed_ms = now_ms;
    check(sd_notify(false, "WATCHDOG=1"));
}

bool notify_wants_status(struct notifier *notifier, uint64_t now_ms)
{
    if (!notifier->has_manager || now_ms - notifier->status_ms < STATUS_INTERVAL_MS)
        return false;
    notifier->status_ms = now_ms;
    return true;
}

void notify_status(struct notifier *notifier, const char *status)
{
    if (strcmp(notifier->status, status) == 0)
        return;
    (void)snprintf(notifier->status, sizeof notifier->status, "%s", status);
    /* A line break would start another assignment. */
    check(sd_notifyf(false, "STATUS=%.*s", (int)strcspn(status, "\n"), status));
}
