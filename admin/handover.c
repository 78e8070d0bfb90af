/* The admin side's part in an upgrade: it holds requests, and saves and restores its state. */
#include "admin/admin.h"

#include "admin/api/calls.h"
#include "admin/audit/audit.h"
#include "admin/commands/watch_poll.h"
#include "admin/context.h"
#include "admin/diagnosis/busiest.h"
#include "admin/diagnosis/refusals.h"
#include "admin/socket/handover.h"
#include "admin/socket/listener.h"
#include "admin/streams/dead_worker_streams.h"
#include "admin/web/server.h"
#include "base/os/activity.h"

void admin_hold(struct admin *admin, enum admin_hold hold)
{
    admin->hold = hold;
    /* The status page's connections are not handed over, so new ones wait in the socket's queue. */
    web_server_set_accepting(admin->web_server, hold == HOLD_NOTHING);
    if (hold == HOLD_NOTHING)
        admin_resume(admin);
}

bool admin_is_idle(const struct admin *admin)
{
    bool holds_all = admin->hold == HOLD_EVERYTHING;
    return admin_connections_are_idle(admin_listener_connections(admin->admin_listener),
                                      holds_all) &&
           admin_connections_are_idle(admin_listener_connections(admin->publish_listener),
                                      holds_all) &&
           (holds_all ? api_calls_are_idle(admin->api_calls)
                      : web_server_is_idle(admin->web_server));
}

void admin_save(struct admin *admin, struct buffer *out)
{
    binary_put_u64(out, admin->started_ms);
    worker_totals_save(admin->totals, out);
    dead_worker_streams_encode(admin->dead_worker_streams, out);
    activity_save(out);
    refusals_save(admin, out);
    busiest_save(admin->busiest, out);
    audit_save(admin->audit, out);
    watch_save(admin->watch, out);
    admin_connections_save(admin_listener_connections(admin->admin_listener), out);
    admin_connections_save(admin_listener_connections(admin->publish_listener), out);
}

bool admin_restore(struct admin *admin, struct binary_reader *in,
                   struct completion *upgrade_command)
{
    admin->started_ms = binary_get_u64(in);
    worker_totals_restore(admin->totals, in);
    dead_worker_streams_decode(admin->dead_worker_streams, in);
    activity_restore(in);
    refusals_restore(admin, in);
    busiest_restore(admin->busiest, in);
    audit_restore(admin->audit, in);
    watch_restore(admin->watch, in);
    admin_connections_restore(admin_listener_connections(admin->admin_listener), in,
                              upgrade_command);
    admin_connections_restore(admin_listener_connections(admin->publish_listener), in,
                              upgrade_command);
    return !in->failed;
}
