/* Puts the parts together, and measures the master's loop. */
#include "admin/admin.h"

#include "admin/audit/audit.h"
#include "admin/commands/watch_poll.h"
#include "admin/context.h"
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

static void probe_lag(struct admin *admin)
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
    probe_lag(admin);
}

static bool make_parts(struct admin *admin, const struct admin_sockets *sockets)
{
    if (!books_init(&admin->books, admin->config->workers))
        return false;
    admin->jobs = jobs_new(admin->base);
    admin->audit = audit_new(admin);
    admin->graveyard = graveyard_new();
    admin->watch = watch_new(admin);
    admin->lag.timer = evtimer_new(admin->base, on_lag_probe, admin);
    admin->admin_server = server_new(admin, sockets->admin_fd, false);
    if (sockets->publish_fd >= 0)
        admin->publish_server = server_new(admin, sockets->publish_fd, true);
    if (sockets->http_fd >= 0)
        admin->http = http_new(admin, sockets->http_fd);
    return admin->jobs && admin->audit && admin->graveyard && admin->watch && admin->lag.timer &&
           admin->admin_server && (admin->publish_server || sockets->publish_fd < 0) &&
           (admin->http || sockets->http_fd < 0);
}

struct admin *admin_new(struct event_base *base, const struct config *config,
                        const struct master_api *host, const struct admin_sockets *sockets,
                        struct error *error)
{
    struct admin *admin = malloc(sizeof *admin);
    if (admin) {
        *admin = (struct admin){
            .base = base, .config = config, .host = *host, .started_ms = clock_monotonic_ms()};
        if (make_parts(admin, sockets))
            return admin;
    }
    admin_free(admin);
    error_set(error, ERROR_UNAVAILABLE, "cannot set up the admin socket: out of memory");
    return NULL;
}

static void accept_clients(struct admin *admin, bool is_accepting)
{
    server_accept(admin->admin_server, is_accepting);
    server_accept(admin->publish_server, is_accepting);
    http_accept(admin->http, is_accepting);
}

void admin_start(struct admin *admin)
{
    accept_clients(admin, true);
    audit_start(admin->audit);
    probe_lag(admin);
}

void admin_configure(struct admin *admin, const struct config *config)
{
    admin->config = config;
    audit_configure(admin->audit);
}

void admin_free(struct admin *admin)
{
    if (!admin)
        return;
    if (admin->watch)
        watch_finish(admin->watch);
    server_free(admin->admin_server);
    server_free(admin->publish_server);
    http_free(admin->http);
    watch_free(admin->watch);
    graveyard_free(admin->graveyard);
    audit_free(admin->audit);
    jobs_free(admin->jobs);
    books_free(&admin->books);
    if (admin->lag.timer)
        event_free(admin->lag.timer);
    free(admin);
}

void admin_resume(struct admin *admin)
{
    server_resume(admin->admin_server);
    server_resume(admin->publish_server);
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
    assert(worker_slot < admin->books.worker_slot_count);
    books_take_worker_slot(&admin->books.worker_slots[worker_slot], pid, serial, stream_table);
}

void admin_worker_ended(struct admin *admin, size_t worker_slot, struct stream_table *stream_table)
{
    assert(worker_slot < admin->books.worker_slot_count &&
           admin->books.worker_slots[worker_slot].stream_table == stream_table);
    struct worker_slot *place = &admin->books.worker_slots[worker_slot];
    uint64_t died_ms = clock_monotonic_ms();
    graveyard_bury(admin->graveyard, place, died_ms);
    uint64_t orphans = books_vacate_worker_slot(&admin->books, place);
    watch_worker_ended(admin->watch, place, stream_table, orphans, died_ms);
}

void admin_summary(struct admin *admin, char *out, size_t size)
{
    struct stream_counters total;
    books_total(&admin->books, &total);
    uint64_t live = counters_live(&total);
    size_t workers = 0;
    for (size_t i = 0; i < admin->books.worker_slot_count; i++)
        workers += admin->books.worker_slots[i].stream_table != NULL;
    (void)snprintf(out, size, "%" PRIu64 " stream%s, %" PRIu64 " stuck, %zu worker%s", live,
                   live == 1 ? "" : "s", min_u64(audit_record(admin->audit)->stuck, live), workers,
                   workers == 1 ? "" : "s");
}
