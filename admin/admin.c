/* Creates and connects the parts of the admin side, and passes the master's calls on to them. It
 * also measures the lag of the master's event loop, by timing how late a periodic timer fires. */
#include "admin/admin.h"

#include "admin/api/calls.h"
#include "admin/audit/audit.h"
#include "admin/commands/health.h"
#include "admin/commands/watch_poll.h"
#include "admin/context.h"
#include "admin/diagnosis/busiest.h"
#include "admin/diagnosis/refusals.h"
#include "admin/history/readers.h"
#include "admin/socket/listener.h"
#include "admin/streams/dead_worker_streams.h"
#include "admin/web/server.h"
#include "base/os/loop.h"

#include <assert.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define LAG_PROBE_MS 100

static void schedule_lag_probe(struct admin *admin)
{
    admin->lag.due_us = clock_monotonic_us() + (uint64_t)LAG_PROBE_MS * 1000;
    if (!loop_set_timer(admin->lag.timer, LAG_PROBE_MS))
        logging_error("admin: cannot set a timer: out of memory");
}

static void on_lag_probe(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct admin *admin = context;
    admin->lag.latest_us = clock_since(clock_monotonic_us(), admin->lag.due_us);
    admin->lag.worst_us = max_u64(admin->lag.worst_us, admin->lag.latest_us);
    health_log_workers(admin);
    schedule_lag_probe(admin);
}

static void on_leak(struct admin *admin, const struct stream_info *info)
{
    watch_report_leak(admin->watch, info);
}

static bool create_parts(struct admin *admin, const struct admin_sockets *sockets)
{
    admin->totals = worker_totals_new();
    if (!admin->totals)
        return false;
    admin->jobs = jobs_new(admin->base);
    admin->audit = audit_new(admin, on_leak);
    admin->dead_worker_streams = dead_worker_streams_new();
    admin->refusals = calloc(1, sizeof *admin->refusals);
    admin->busiest = busiest_new();
    admin->watch = watch_new(admin);
    admin->history_readers = history_readers_new(admin);
    admin->api_calls = api_calls_new(admin);
    admin->lag.timer = evtimer_new(admin->base, on_lag_probe, admin);
    admin->admin_listener = admin_listener_new(admin, sockets->admin_fd, false);
    if (sockets->publish_fd >= 0)
        admin->publish_listener = admin_listener_new(admin, sockets->publish_fd, true);
    if (sockets->http_fd >= 0)
        admin->web_server = web_server_new(admin, sockets->http_fd);
    return admin->refusals && admin->busiest && admin->jobs && admin->audit &&
           admin->dead_worker_streams && admin->watch && admin->api_calls &&
           admin->history_readers && admin->lag.timer && admin->admin_listener &&
           (admin->publish_listener || sockets->publish_fd < 0) &&
           (admin->web_server || sockets->http_fd < 0);
}

struct admin *admin_new(struct event_base *base, const struct config *config,
                        const struct master_api *master, const struct admin_sockets *sockets,
                        struct error *error)
{
    struct admin *admin = malloc(sizeof *admin);
    if (admin) {
        *admin = (struct admin){
            .base = base, .config = config, .master = *master, .started_ms = clock_monotonic_ms()};
        if (create_parts(admin, sockets))
            return admin;
    }
    admin_free(admin);
    error_set(error, ERROR_UNAVAILABLE, "cannot set up the admin socket: out of memory");
    return NULL;
}

static void accept_clients(struct admin *admin, bool is_accepting)
{
    admin_listener_set_accepting(admin->admin_listener, is_accepting);
    admin_listener_set_accepting(admin->publish_listener, is_accepting);
    web_server_set_accepting(admin->web_server, is_accepting);
}

void admin_start(struct admin *admin)
{
    accept_clients(admin, true);
    audit_start(admin->audit);
    schedule_lag_probe(admin);
}

void admin_keys_changed(struct admin *admin)
{
    api_calls_configure(admin->api_calls);
}

void admin_configure(struct admin *admin, const struct config *config)
{
    admin->config = config;
    audit_configure(admin->audit);
    api_calls_configure(admin->api_calls);
}

void admin_free(struct admin *admin)
{
    if (!admin)
        return;
    if (admin->watch)
        watch_finish(admin->watch);
    admin_listener_free(admin->admin_listener);
    admin_listener_free(admin->publish_listener);
    web_server_free(admin->web_server);
    api_calls_free(admin->api_calls);
    history_readers_free(admin->history_readers);
    watch_free(admin->watch);
    dead_worker_streams_free(admin->dead_worker_streams);
    free(admin->refusals);
    free(admin->busiest);
    audit_free(admin->audit);
    jobs_free(admin->jobs);
    worker_totals_free(admin->totals);
    if (admin->lag.timer)
        event_free(admin->lag.timer);
    free(admin);
}

void admin_resume(struct admin *admin)
{
    admin_listener_resume(admin->admin_listener);
    admin_listener_resume(admin->publish_listener);
}

bool admin_handle_command(struct admin *admin, uint64_t serial, struct text message)
{
    struct message_command command;
    if (!message_decode_command(message, &command))
        return false;
    api_calls_add(admin->api_calls, serial, &command);
    return true;
}

void admin_count_event(struct admin *admin, const struct record *event)
{
    busiest_count(admin->busiest, event);
}

void admin_drain(struct admin *admin, bool stop_accepting)
{
    admin->is_draining = true;
    if (stop_accepting)
        accept_clients(admin, false);
}

void admin_worker_started(struct admin *admin, size_t worker_slot, pid_t pid, uint64_t serial,
                          const struct stream_table *stream_table)
{
    assert(worker_slot < MAX_WORKER_SLOTS);
    admin->totals->worker_count = max_u64(admin->totals->worker_count, worker_slot + 1);
    worker_entry_start(&admin->totals->workers[worker_slot], pid, serial, stream_table);
}

void admin_worker_ended(struct admin *admin, size_t worker_slot, struct stream_table *stream_table)
{
    assert(worker_slot < admin->totals->worker_count &&
           admin->totals->workers[worker_slot].stream_table == stream_table);
    struct worker_entry *worker = &admin->totals->workers[worker_slot];
    uint64_t died_ms = clock_monotonic_ms();
    dead_worker_streams_save(admin->dead_worker_streams, worker, died_ms);
    refusals_keep(admin, stream_table);
    uint64_t live_streams = worker_totals_add_dead_worker(admin->totals, worker);
    watch_worker_ended(admin->watch, worker, stream_table, live_streams, died_ms);
}

void admin_summary(struct admin *admin, char *out, size_t size)
{
    struct stream_counters total;
    worker_totals_sum(admin->totals, &total);
    uint64_t live = counters_live(&total);
    size_t workers = 0;
    for (size_t i = 0; i < admin->totals->worker_count; i++)
        workers += admin->totals->workers[i].stream_table != NULL;
    (void)snprintf(out, size, "%" PRIu64 " stream%s, %" PRIu64 " stuck, %zu worker%s", live,
                   live == 1 ? "" : "s", min_u64(audit_stats(admin->audit)->stuck, live), workers,
                   workers == 1 ? "" : "s");
}
