/* Connects the parts of presence. At the start, it holds them until the roster is complete. */
#include "broker/presence/presence.h"

#include "base/os/loop.h"
#include "base/util/random.h"
#include "broker/presence/webhooks.h"
#include "shm/presence/subscriptions.h"

#include <stdlib.h>

/* How long the start waits for a worker that does not report, or for Redis. */
#define START_TIMEOUT_MS 3000

struct presence {
    uint64_t node_id;
    const struct config *config;
    struct update_publisher updates;
    struct roster *roster;
    struct worker_links *workers;
    struct peers *peers;       /* NULL on a single node */
    struct webhooks *webhooks; /* NULL without presence.webhook_url */
    struct event *start_timeout;
    bool is_starting, is_stopping;
};

static void set_starting(struct presence *presence, bool is_starting)
{
    presence->is_starting = is_starting;
    roster_hold(presence->roster, is_starting || presence->is_stopping);
    worker_links_hold(presence->workers, is_starting);
    if (presence->webhooks)
        webhooks_hold(presence->webhooks, is_starting);
}

static void check_start(void *context)
{
    struct presence *presence = context;
    if (presence->is_starting && !worker_links_await_reports(presence->workers) &&
        (!presence->peers || peers_are_known(presence->peers)))
        set_starting(presence, false);
}

static void on_start_timeout(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct presence *presence = context;
    if (presence->is_starting)
        set_starting(presence, false);
}

static void on_changed(void *context, const struct roster_change *change)
{
    struct presence *presence = context;
    worker_links_send_change(presence->workers, change);
    if (presence->peers && !change->has_joined)
        peers_member_left(presence->peers, &change->member);
    if (member_is_subscription(&change->member))
        subscription_update_publish(&presence->updates, presence->config, change);
    else if (presence->webhooks)
        webhooks_add(presence->webhooks, change);
}

static void on_local_streams_changed(void *context, const struct presence_member *member)
{
    struct presence *presence = context;
    if (presence->peers)
        peers_set_local_streams(presence->peers, member);
}

static struct node_status get_status(void *context)
{
    const struct presence *presence = context;
    return (struct node_status){
        .node_id = presence->node_id,
        .knows_own_members =
            !presence->is_starting || !worker_links_await_reports(presence->workers),
        .webhooks = presence->webhooks ? webhooks_progress(presence->webhooks)
                                       : (struct webhook_progress){0},
    };
}

static bool create_parts(struct presence *presence, const struct presence_options *options,
                         struct error *error)
{
    const struct roster_hooks roster_hooks = {presence, on_changed, on_local_streams_changed};
    const struct peers_hooks peers_hooks = {presence, get_status, check_start};
    const struct config *config = options->config;
    if (!random_fill(&presence->node_id, sizeof presence->node_id) ||
        !(presence->start_timeout = evtimer_new(options->base, on_start_timeout, presence)) ||
        !(presence->roster = roster_new(options->base, &roster_hooks)) ||
        !(presence->workers = worker_links_new(options->base, presence->roster, options->workers)))
        return error_set(error, ERROR_UNAVAILABLE, "cannot start presence: %m");
    if (config->redis.url && !(presence->peers = peers_new(options->base, config, presence->roster,
                                                           &peers_hooks, error)))
        return false;
    const struct webhooks_options webhooks = {options->base,           config,
                                              options->history_folder, options->outgoing,
                                              presence->roster,        presence->peers};
    if (config->presence.webhook_url && !(presence->webhooks = webhooks_open(&webhooks, error)))
        return false;
    return loop_set_timer(presence->start_timeout, START_TIMEOUT_MS) ||
           error_set(error, ERROR_UNAVAILABLE, "cannot start presence: out of memory");
}

struct presence *presence_new(const struct presence_options *options, struct error *error)
{
    struct presence *presence = calloc(1, sizeof *presence);
    if (!presence) {
        error_set(error, ERROR_UNAVAILABLE, "cannot start presence: out of memory");
        return NULL;
    }
    presence->updates = options->updates;
    if (!create_parts(presence, options, error)) {
        presence_free(presence);
        return NULL;
    }
    presence_configure(presence, options->config);
    set_starting(presence, true);
    return presence;
}

void presence_free(struct presence *presence)
{
    if (!presence)
        return;
    webhooks_close(presence->webhooks);
    roster_free(presence->roster);
    peers_free(presence->peers);
    worker_links_free(presence->workers);
    if (presence->start_timeout)
        event_free(presence->start_timeout);
    free(presence);
}

void presence_configure(struct presence *presence, const struct config *config)
{
    if (!presence)
        return;
    presence->config = config;
    roster_set_grace(presence->roster, config->presence.grace_ms);
    if (presence->peers)
        peers_configure(presence->peers, config);
    if (presence->webhooks)
        webhooks_configure(presence->webhooks, config);
}

void presence_stop(struct presence *presence)
{
    if (!presence)
        return;
    presence->is_stopping = true;
    roster_hold(presence->roster, true);
    if (presence->peers)
        peers_say_goodbye(presence->peers);
}

bool presence_handle_message(struct presence *presence, uint64_t serial, struct text body)
{
    if (!presence)
        return true;
    bool is_handled = worker_links_handle_message(presence->workers, serial, body);
    check_start(presence);
    return is_handled;
}

void presence_remove_worker(struct presence *presence, uint64_t serial)
{
    if (!presence)
        return;
    worker_links_remove(presence->workers, serial);
    /* The loop may not run again once the last worker has stopped. */
    if (presence->is_stopping)
        roster_end_subscriptions(presence->roster);
    check_start(presence);
}

void presence_note_workers_ready(struct presence *presence)
{
    if (presence)
        check_start(presence);
}

static bool save_member(void *out, const struct presence_member *member)
{
    presence_member_put(out, member);
    return true;
}

void presence_save(const struct presence *presence, struct buffer *out)
{
    if (!presence)
        return;
    binary_put_u64(out, presence->node_id);
    roster_visit_leaving(presence->roster, save_member, out);
}

bool presence_restore(struct presence *presence, struct text saved)
{
    if (!presence || saved.length == 0)
        return true;
    struct binary_reader reader = {.rest = saved};
    presence->node_id = binary_get_u64(&reader);
    for (struct presence_member member; presence_member_get(&reader, &member);)
        roster_restore(presence->roster, &member);
    return !reader.failed;
}

void presence_adopt_worker(struct presence *presence, uint64_t serial)
{
    if (presence)
        worker_links_ask_for_report(presence->workers, serial);
}

size_t presence_list(const struct presence *presence, struct text topic, struct text after,
                     presence_visitor *visit, void *context)
{
    if (!presence)
        return 0;
    roster_visit(presence->roster, topic, after, visit, context);
    return roster_count(presence->roster, topic);
}
