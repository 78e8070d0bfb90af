#include "broker/master_callbacks.h"

#include "admin/admin.h"
#include "broker/master_shutdown.h"
#include "broker/workers/commands.h"
#include "broker/workers/publish_requests.h"

#include <event2/event.h>
#include <stdlib.h>

static const struct completion nobody_waits;

static void fail(struct completion completion, const struct error *error)
{
    completion.done(completion.owner, completion.tag, &(struct outcome){.error = error});
}

/* Fails the completion, and returns true, if the master has passed `last_phase`. */
static bool refuse_after(const struct master *master, enum master_phase last_phase,
                         struct completion completion)
{
    static const struct error stopping = {ERROR_UNAVAILABLE,
                                          "the broker is stopping; try again shortly"};
    if (master->phase <= last_phase)
        return false;
    fail(completion, &stopping);
    return true;
}

/* From the supervisor. */

static void send_revocation(void *channel, const struct revocation *revocation)
{
    message_send_revoke(channel, revocation);
}

static void on_worker_started(void *context, struct child *child)
{
    struct master *master = context;
    publisher_each_revocation(master->publisher, send_revocation, child->channel);
    message_send_config(child->channel, &(struct message_config){0, master->config->bundle});
    admin_worker_started(master->admin, child->worker_slot, child->pid, child->serial,
                         child->stream_table);
}

static bool on_worker_message(void *context, struct child *child, uint8_t type, struct text body)
{
    struct master *master = context;
    if (type == MESSAGE_PUBLISH)
        return intake_take(master->publisher, child, body);
    return type == MESSAGE_DONE && orders_take_answer(master->orders, child, body);
}

static void on_all_ready(void *context)
{
    struct master *master = context;
    master->phase = PHASE_SERVING;
    admin_start(master->admin);
    listeners_announce(&master->listeners, master->config);
    logging_info("sse-broker " SSE_BROKER_VERSION " is ready, with %zu worker%s",
                 master->kit.worker_slots, master->kit.worker_slots == 1 ? "" : "s");
    notify_ready();
}

static void on_worker_ended(void *context, struct child *child, bool failed)
{
    struct master *master = context;
    admin_worker_ended(master->admin, child->worker_slot, child->stream_table);
    child->stream_table = NULL;
    orders_excuse(master->orders, child->worker_slot);
    if (failed && master->phase == PHASE_STARTING)
        drain_abandon(master, "a worker could not start");
}

struct supervisor_hooks wiring_for_supervisor(struct master *master)
{
    return (struct supervisor_hooks){master, on_worker_started, on_worker_message, on_all_ready,
                                     on_worker_ended};
}

/* From the publisher. */

static void on_log_changed(void *context)
{
    const struct master *master = context;
    for (size_t worker_slot = 0; worker_slot < master->kit.worker_slots; worker_slot++) {
        const struct child *child = supervisor_child(master->supervisor, worker_slot);
        if (child)
            child_wake(child);
    }
}

static void on_relieved(void *context)
{
    struct master *master = context;
    if (!master->admin || master->phase == PHASE_STOPPED)
        return;
    intake_resume(master->supervisor);
    admin_resume(master->admin);
}

static void on_revoked(void *context, const struct revocation *revocation,
                       struct completion completion)
{
    struct master *master = context;
    for (size_t worker_slot = 0; worker_slot < master->kit.worker_slots; worker_slot++) {
        const struct child *child = supervisor_child(master->supervisor, worker_slot);
        if (child && child->channel)
            message_send_revoke(child->channel, revocation);
    }
    orders_end_streams(master->orders, 0, &(struct stream_filter){.subject = revocation->subject},
                       REASON_REVOKED, completion);
}

static void on_closed_elsewhere(void *context, const struct stream_filter *filter)
{
    struct master *master = context;
    orders_end_streams(master->orders, 0, filter, REASON_CLOSED_BY_ADMIN, nobody_waits);
}

struct publisher_hooks wiring_for_publisher(struct master *master)
{
    return (struct publisher_hooks){master, on_log_changed, on_relieved, on_revoked,
                                    on_closed_elsewhere};
}

/* From reloading. To the service manager READY=1 ends a reload, so it must not come early. */

static const struct config *on_reload_began(void *context)
{
    const struct master *master = context;
    if (master->phase == PHASE_SERVING)
        notify_reloading();
    return master->config;
}

static void apply_config(void *context, struct config *next, struct completion completion)
{
    struct master *master = context;
    struct config *previous = master->config;
    master->config = next;
    logging_configure(next->log.level, next->log.json);
    publisher_configure(master->publisher, next);
    admin_configure(master->admin, next);
    config_free(previous);
    /* Tick now, as the timeouts may be shorter; no interval has passed for the workers. */
    master->tick_interval_ms = 0;
    event_active(master->tick, EV_TIMEOUT, 0);
    orders_configure(master->orders, next->bundle, completion);
}

static void on_reload_ended(void *context, const struct error *error)
{
    const struct master *master = context;
    if (error)
        logging_warning("reload refused (%s): %s", error_code_name(error->code), error->message);
    else
        logging_info("reloaded the configuration");
    if (master->phase == PHASE_SERVING)
        notify_ready();
}

struct reload_hooks wiring_for_reload(struct master *master)
{
    return (struct reload_hooks){master, on_reload_began, apply_config, on_reload_ended};
}

/* From the admin side. It may still ask while the publisher closes, when a completion frees it to
 * take the next pipelined command. */

static void host_publish(void *context, const struct publication *publication,
                         struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_LINGERING, completion))
        publisher_submit(master->publisher, publication, completion);
}

static bool host_is_congested(void *context)
{
    const struct master *master = context;
    return master->phase <= PHASE_LINGERING && publisher_is_congested(master->publisher);
}

/* A close that runs on this node and is relayed to the others, side by side. */
struct wide_close {
    struct completion completion;
    int parts_left;
    uint64_t count;
    struct error error;
};

static void on_close_part_done(void *owner, uint64_t tag, const struct outcome *part)
{
    (void)tag;
    struct wide_close *close = owner;
    close->count += part->count;
    if (part->error)
        close->error = *part->error;
    if (--close->parts_left > 0)
        return;
    struct outcome outcome = {.error = close->error.code ? &close->error : NULL,
                              .count = close->count};
    close->completion.done(close->completion.owner, close->completion.tag, &outcome);
    free(close);
}

static void host_close(void *context, uint64_t serial, const struct stream_filter *filter,
                       struct completion completion)
{
    static const struct error no_memory = {ERROR_UNAVAILABLE, "out of memory"};
    struct master *master = context;
    if (refuse_after(master, PHASE_LINGERING, completion))
        return;
    if (filter->by_handle) {
        orders_end_streams(master->orders, serial, filter, REASON_CLOSED_BY_ADMIN, completion);
        return;
    }
    struct wide_close *close = malloc(sizeof *close);
    if (!close) {
        fail(completion, &no_memory);
        return;
    }
    *close = (struct wide_close){.completion = completion, .parts_left = 2};
    struct completion part = {on_close_part_done, close, 0};
    orders_end_streams(master->orders, 0, filter, REASON_CLOSED_BY_ADMIN, part);
    publisher_relay_close(master->publisher, filter, part);
}

static void host_revoke(void *context, struct text subject, uint64_t for_ms,
                        struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_LINGERING, completion))
        publisher_revoke(master->publisher, subject, for_ms, completion);
}

static void host_reload(void *context, struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_SERVING, completion))
        reload_request(master->reload, completion);
}

static void host_repair(void *context, uint64_t serial, struct stream_handle handle)
{
    struct master *master = context;
    orders_end_streams(master->orders, serial,
                       &(struct stream_filter){.by_handle = true, .handle = handle}, REASON_LEAKED,
                       nobody_waits);
}

static void host_history_status(void *context, struct history_status *out)
{
    struct master *master = context;
    if (master->phase == PHASE_STOPPED)
        *out = (struct history_status){.error = "the broker is stopping"};
    else
        publisher_status(master->publisher, out);
}

static void host_list_topics(void *context, struct text prefix, struct text after, size_t limit,
                             topic_visitor *visit, void *visit_context)
{
    struct master *master = context;
    if (master->phase != PHASE_STOPPED)
        publisher_list_topics(master->publisher, prefix, after, limit, visit, visit_context);
}

struct master_api wiring_for_admin(struct master *master)
{
    return (struct master_api){
        .context = master,
        .publish = host_publish,
        .is_congested = host_is_congested,
        .close = host_close,
        .revoke = host_revoke,
        .reload = host_reload,
        .repair = host_repair,
        .history_status = host_history_status,
        .list_topics = host_list_topics,
    };
}
