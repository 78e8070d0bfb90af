/* Connects the master's modules: what happens when a worker starts or exits, when the log changes
 * and when the configuration is reloaded, and how each request from the admin side is carried
 * out. */
#include "broker/master_callbacks.h"

#include "admin/admin.h"
#include "base/os/activity.h"
#include "broker/identity/authorizer.h"
#include "broker/identity/key_sets.h"
#include "broker/master_readiness.h"
#include "broker/master_shutdown.h"
#include "broker/outgoing/outgoing.h"
#include "broker/presence/presence.h"
#include "broker/process/config_reload.h"
#include "broker/topics/topic_table.h"

#include <event2/event.h>
#include <stdlib.h>

/* If the master is past `last_phase`, this fails the completion and returns true. */
static bool refuse_after(const struct master *master, enum master_phase last_phase,
                         struct completion completion)
{
    static const struct error stopping = {ERROR_UNAVAILABLE,
                                          "the broker is stopping; try again shortly"};
    if (master->phase <= last_phase)
        return false;
    completion_fail(completion, &stopping);
    return true;
}

static void start_serving(struct master *master)
{
    master->phase = PHASE_SERVING;
    master_update_readiness(master);
    activity_note_config_loaded();
    admin_start(master->admin);
    listeners_log(&master->listeners, master->config);
    logging_info("sse-broker " SSE_BROKER_VERSION " is ready, with %zu worker%s",
                 master->workers.slot_count, master->workers.slot_count == 1 ? "" : "s");
    systemd_notify_ready(&master->notifier);
}

void master_on_worker_changed(void *context, struct worker_process *worker,
                              enum worker_change change)
{
    struct master *master = context;
    switch (change) {
    case WORKER_STARTED:
        message_send_config(worker->channel, &(struct message_config){0, master->config->bundle});
        /* fall through */
    case WORKER_ADOPTED:
        key_sets_send(master->key_sets, worker);
        admin_worker_started(master->admin, worker->slot, worker->pid, worker->serial,
                             worker->stream_table);
        if (change == WORKER_ADOPTED)
            presence_adopt_worker(master->presence, worker->serial);
        break;
    case WORKER_READY:
        if (!supervisor_all_ready(master->supervisor))
            break;
        if (master->phase == PHASE_STARTING)
            start_serving(master);
        presence_note_workers_ready(master->presence);
        upgrade_on_workers_ready(master);
        break;
    case WORKER_EXITED:
    case WORKER_FAILED:
        /* The admin side takes over the stream table, to account for the worker's streams. */
        admin_worker_ended(master->admin, worker->slot, worker->stream_table);
        worker->stream_table = NULL;
        presence_remove_worker(master->presence, worker->serial);
        if (change == WORKER_FAILED && master->phase == PHASE_STARTING)
            shutdown_abort(master, "a worker could not start");
        else if (change == WORKER_FAILED && !worker->is_old)
            upgrade_on_worker_failed(master);
        break;
    }
}

bool master_on_worker_command(void *context, const struct worker_process *worker, uint8_t type,
                              struct text body)
{
    const struct master *master = context;
    if (type == MESSAGE_PRESENCE)
        return presence_handle_message(master->presence, worker->serial, body);
    if (type == MESSAGE_COMMAND)
        return admin_handle_command(master->admin, worker->serial, body);
    struct message_ask ask;
    if (!message_decode_ask(body, &ask))
        return false;
    const struct asker asker = {worker->serial, ask.request};
    if (ask.issuer.bytes)
        key_sets_ask(master->key_sets, ask.issuer, asker);
    else
        authorizer_ask(master->authorizer, &ask, asker);
    return true;
}

void master_on_keys_changed(void *context)
{
    const struct master *master = context;
    admin_keys_changed(master->admin);
}

void master_on_log_changed(void *context)
{
    struct master *master = context;
    worker_list_wake(&master->workers);
}

void master_on_record_committed(void *context, const struct record *record)
{
    struct master *master = context;
    wake_plan_add(&master->workers.wake_plan, record, publisher_kept_ms(master->publisher, record));
    if (record->kind == RECORD_EVENT)
        admin_count_event(master->admin, record);
}

void master_on_close_request(void *context, struct close_request request,
                             struct completion completion)
{
    struct master *master = context;
    if (request.revocation && master->authorizer)
        authorizer_revoke(master->authorizer, request.revocation->subject);
    if (request.revocation)
        worker_commands_revoke(master->commands, request.revocation, completion);
    else
        worker_commands_end_streams(master->commands, 0, request.filter, REASON_CLOSED_BY_ADMIN,
                                    completion);
}

void master_on_congestion_over(void *context)
{
    struct master *master = context;
    if (!master->admin || master->phase == PHASE_STOPPED)
        return;
    worker_list_resume_reading(&master->workers);
    admin_resume(master->admin);
}

bool master_start_presence(struct master *master, const struct config *config, struct error *error)
{
    bool is_needed = config->presence.topics.count > 0 || config->mercure.subscriptions;
    if (master->presence || !is_needed || master->phase > PHASE_SERVING)
        return true;
    const struct presence_options options = {
        .base = master->base,
        .config = config,
        .history_folder = publisher_history_descriptor(master->publisher),
        .outgoing = master->outgoing,
        .workers = {master_api_for_admin(master).worker_channel, master},
        .updates = {master_api_for_admin(master).publish, master},
    };
    master->presence = presence_new(&options, error);
    return master->presence != NULL;
}

void master_apply_config(void *context, struct config *next, struct completion completion)
{
    struct master *master = context;
    struct error error;
    if (!master_start_presence(master, next, &error)) {
        config_free(next);
        completion_fail(completion, &error);
        return;
    }
    struct config *previous = master->config;
    master->config = next;
    logging_configure(next->log.level, next->log.json);
    outgoing_configure(master->outgoing, next);
    key_sets_configure(master->key_sets, next);
    authorizer_configure(master->authorizer, next);
    publisher_configure(master->publisher, next);
    presence_configure(master->presence, next);
    admin_configure(master->admin, next);
    config_free(previous);
    /* Run the tick now, because the new timeouts may be shorter. An interval of 0 keeps this extra
     * tick from counting as time in which the workers made no progress. */
    master->tick_interval_ms = 0;
    event_active(master->tick, EV_TIMEOUT, 0);
    worker_commands_configure(master->commands, next->bundle, completion);
}

/* The rest of this file implements struct master_api. These functions can be called even while the
 * publisher is closing, because a completion lets an admin client go on to its next pipelined
 * command. That is why they check the phase. */

static void api_publish(void *context, const struct publication *publication,
                        struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_LINGERING, completion))
        publisher_submit(master->publisher, publication, completion);
}

static bool api_is_congested(void *context)
{
    const struct master *master = context;
    return master->phase <= PHASE_LINGERING && publisher_is_congested(master->publisher);
}

/* A close by topic or subject has two parts, which run at the same time: closing this node's
 * streams, and relaying the close to the other nodes. It completes when both are done. */
struct cluster_close {
    struct completion completion;
    int parts_left;
    uint64_t count;
    struct error error;
};

static void on_close_part_done(void *owner, uint64_t tag, const struct outcome *part)
{
    (void)tag;
    struct cluster_close *close = owner;
    close->count += part->count;
    if (part->error)
        close->error = *part->error;
    if (--close->parts_left > 0)
        return;
    struct outcome outcome = {.error = close->error.code ? &close->error : NULL,
                              .count = close->count};
    completion_call(close->completion, &outcome);
    free(close);
}

static void api_close(void *context, uint64_t serial, const struct stream_filter *filter,
                      struct completion completion)
{
    static const struct error no_memory = {ERROR_UNAVAILABLE, "out of memory"};
    struct master *master = context;
    if (refuse_after(master, PHASE_LINGERING, completion))
        return;
    if (filter->by_handle) {
        worker_commands_end_streams(master->commands, serial, filter, REASON_CLOSED_BY_ADMIN,
                                    completion);
        return;
    }
    struct cluster_close *close = malloc(sizeof *close);
    if (!close) {
        completion_fail(completion, &no_memory);
        return;
    }
    *close = (struct cluster_close){.completion = completion, .parts_left = 2};
    struct completion part = {on_close_part_done, close, 0};
    worker_commands_end_streams(master->commands, 0, filter, REASON_CLOSED_BY_ADMIN, part);
    publisher_relay_close(master->publisher, filter, part);
}

static void api_revoke(void *context, struct text subject, uint64_t for_ms,
                       struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_LINGERING, completion))
        publisher_revoke(master->publisher, subject, for_ms, completion);
}

static void api_reload(void *context, struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_SERVING, completion))
        config_reload_request(master->reload, completion);
}

static void api_upgrade(void *context, struct completion completion)
{
    upgrade_request(context, completion);
}

static void api_backup(void *context, struct text dir, struct completion completion)
{
    struct master *master = context;
    if (!refuse_after(master, PHASE_SERVING, completion))
        publisher_backup(master->publisher, dir, completion);
}

static void api_repair(void *context, uint64_t serial, struct stream_handle handle)
{
    struct master *master = context;
    worker_commands_end_streams(master->commands, serial,
                                &(struct stream_filter){.by_handle = true, .handle = handle},
                                REASON_LEAKED, NO_COMPLETION);
}

static enum readiness api_readiness(void *context)
{
    return master_readiness(context);
}

static void api_history_status(void *context, struct history_status *out)
{
    struct master *master = context;
    if (master->phase == PHASE_STOPPED)
        *out = (struct history_status){.error = "the broker is stopping"};
    else
        publisher_status(master->publisher, out);
    out->published += master->published_before_upgrade;
}

static bool api_history_descriptors(void *context, struct history_descriptors *out)
{
    struct master *master = context;
    if (master->phase == PHASE_STOPPED)
        return false;
    *out = (struct history_descriptors){
        .log = publisher_log_descriptor(master->publisher),
        .index = topic_table_descriptor(publisher_topics(master->publisher)),
        .folder = publisher_history_descriptor(master->publisher),
    };
    return true;
}

static void api_format_id(void *context, uint64_t position, char out[EVENT_ID_BYTES])
{
    const struct master *master = context;
    if (master->phase != PHASE_STOPPED)
        event_id_format(publisher_id_at(master->publisher, position), out);
}

static bool api_find_key(void *context, struct text key, struct text topic, uint64_t *position,
                         struct error *error)
{
    const struct master *master = context;
    if (master->phase == PHASE_STOPPED)
        return error_set(error, ERROR_UNAVAILABLE, "the broker is stopping; try again shortly");
    return publisher_find_key(master->publisher, key, topic, position, error);
}

static bool api_issue_pass(void *context, char out[OPERATOR_PASS_BYTES])
{
    const struct master *master = context;
    return operator_pass_issue(master->spawn_arguments.worker_load, out);
}

static void api_check_position(void *context, uint64_t position)
{
    struct master *master = context;
    if (master->phase != PHASE_STOPPED)
        publisher_check_for_damage(master->publisher, position);
}

static const struct revocations *api_revocations(void *context)
{
    struct master *master = context;
    return master->phase == PHASE_STOPPED ? NULL : publisher_revocations(master->publisher);
}

static struct text api_key_set(void *context, struct text issuer)
{
    const struct master *master = context;
    return master->key_sets ? key_sets_find(master->key_sets, issuer) : TEXT_ABSENT;
}

static struct channel *api_worker_channel(void *context, uint64_t serial)
{
    const struct master *master = context;
    for (size_t slot = 0; slot < master->workers.slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(&master->workers, slot);
        if (worker && worker->serial == serial)
            return worker->channel;
    }
    return NULL;
}

static size_t api_list_members(void *context, struct text topic, struct text after,
                               presence_visitor *visit, void *visit_context)
{
    const struct master *master = context;
    return presence_list(master->presence, topic, after, visit, visit_context);
}

struct master_api master_api_for_admin(struct master *master)
{
    return (struct master_api){
        .context = master,
        .publish = api_publish,
        .is_congested = api_is_congested,
        .close = api_close,
        .revoke = api_revoke,
        .reload = api_reload,
        .upgrade = api_upgrade,
        .backup = api_backup,
        .repair = api_repair,
        .revocations = api_revocations,
        .key_set = api_key_set,
        .worker_channel = api_worker_channel,
        .list_members = api_list_members,
        .readiness = api_readiness,
        .history_status = api_history_status,
        .history_descriptors = api_history_descriptors,
        .format_id = api_format_id,
        .find_key = api_find_key,
        .issue_pass = api_issue_pass,
        .check_position = api_check_position,
    };
}
