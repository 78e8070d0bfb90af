/* Sends sd_notify messages. A failure is logged and otherwise ignored. */
#include "broker/process/systemd_notify.h"

#include "base/os/logging.h"
#include "base/util/clock.h"
#include "base/util/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#define PINGS_PER_TIMEOUT 4
#define STATUS_INTERVAL_MS 1000

static void check(int result)
{
    if (result < 0)
        logging_warning("cannot notify the service manager: %s", strerror(-result));
}

void systemd_notify_init(struct notifier *notifier)
{
    uint64_t timeout_us;
    *notifier = (struct notifier){.has_manager = getenv("NOTIFY_SOCKET") != NULL,
                                  .ping_interval_ms = UINT64_MAX};
    /* The variables stay in the environment, for the program that an upgrade executes. */
    if (sd_watchdog_enabled(false, &timeout_us) > 0)
        notifier->ping_interval_ms = timeout_us / 1000 / PINGS_PER_TIMEOUT;
}

void systemd_notify_ready(struct notifier *notifier)
{
    notifier->is_serving = true;
    check(sd_notify(false, "READY=1"));
}

void systemd_notify_reloading(const struct notifier *notifier)
{
    if (notifier->is_serving)
        check(sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, clock_monotonic_us()));
}

void systemd_notify_reloaded(struct notifier *notifier)
{
    if (notifier->is_serving)
        systemd_notify_ready(notifier);
}

void systemd_notify_stopping(struct notifier *notifier, uint64_t needed_ms)
{
    notifier->is_serving = false;
    check(sd_notifyf(false, "STOPPING=1\nSTATUS=draining\nEXTEND_TIMEOUT_USEC=%" PRIu64,
                     needed_ms * 1000));
}

void systemd_notify_watchdog(struct notifier *notifier, uint64_t now_ms)
{
    if (now_ms - notifier->pinged_ms < notifier->ping_interval_ms)
        return;
    notifier->pinged_ms = now_ms;
    check(sd_notify(false, "WATCHDOG=1"));
}

bool systemd_notify_wants_status(struct notifier *notifier, uint64_t now_ms)
{
    if (!notifier->has_manager || now_ms - notifier->status_ms < STATUS_INTERVAL_MS)
        return false;
    notifier->status_ms = now_ms;
    return true;
}

void systemd_notify_status(struct notifier *notifier, const char *status)
{
    if (strcmp(notifier->status, status) == 0)
        return;
    (void)snprintf(notifier->status, sizeof notifier->status, "%s", status);
    /* Cut the text at a line break, which systemd would read as the start of another variable. */
    check(sd_notifyf(false, "STATUS=%.*s", (int)strcspn(status, "\n"), status));
}
