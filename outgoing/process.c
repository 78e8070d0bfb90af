/* The life of the outgoing process: load libcurl, enter the sandbox, and run the event loop. */
#include "outgoing/process.h"

#include "base/os/logging.h"
#include "base/os/loop.h"
#include "outgoing/libcurl.h"
#include "outgoing/sandbox.h"
#include "outgoing/transfers.h"

#include <stdlib.h>

struct process {
    struct event_base *base;
    struct channel *channel;
    struct event *heartbeat;
    struct transfers *transfers;
    uint64_t files_version; /* from before the sandbox was entered */
};

static bool on_message(void *context, uint8_t type, struct text body)
{
    struct process *process = context;
    struct message_settings settings;
    struct message_request request;
    if (type == OUTGOING_SETTINGS && message_decode_settings(body, &settings)) {
        logging_configure((enum log_level)settings.log_level, settings.log_json);
        return transfers_configure(process->transfers, &settings);
    }
    if (type != OUTGOING_REQUEST || !message_decode_request(body, &request))
        return false;
    transfers_start(process->transfers, &request);
    return true;
}

static void on_master_gone(void *context, const char *cause)
{
    logging_debug("exiting: %s", cause);
    event_base_loopbreak(((struct process *)context)->base);
}

static void on_heartbeat(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct process *process = context;
    bool is_outdated = outgoing_sandbox_files_version() != process->files_version;
    channel_begin(process->channel, is_outdated ? OUTGOING_WANTS_RESTART : OUTGOING_HEARTBEAT);
    channel_end(process->channel);
}

static bool start(struct process *process, struct error *error)
{
    static const struct channel_handlers handlers = {on_message, on_master_gone};
    if (!libcurl_load(error))
        return false;
    struct event_base *base = process->base = event_base_new();
    if (!base ||
        !(process->channel = channel_new(base, CHANNEL_INHERITED_SIDE, &handlers, process)))
        return error_set(error, ERROR_UNAVAILABLE, "only the broker itself can start this process");
    process->transfers = transfers_new(base, process->channel);
    process->heartbeat = event_new(base, -1, EV_PERSIST, on_heartbeat, process);
    if (!process->transfers || !process->heartbeat ||
        !loop_set_timer(process->heartbeat, OUTGOING_HEARTBEAT_MS))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    process->files_version = outgoing_sandbox_files_version();
    return outgoing_sandbox_enter(error);
}

int outgoing_main(void)
{
    struct process process = {0};
    struct error error;
    logging_start("outgoing");
    bool ok = start(&process, &error) &&
              (event_base_dispatch(process.base) == 0 ||
               error_set(&error, ERROR_UNAVAILABLE, "the event loop failed: %m"));
    if (!ok)
        logging_error("cannot make HTTP requests: %s", error.message);
    transfers_free(process.transfers);
    if (process.heartbeat)
        event_free(process.heartbeat);
    channel_free(process.channel);
    if (process.base)
        event_base_free(process.base);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
