/* What the parts of the admin side share. For files in this folder alone. */
#pragma once

#include "admin/admin.h"

struct admin {
    struct event_base *base;
    const struct config *config;
    struct master_api master;
    uint64_t started_ms;
    bool is_draining;

    struct worker_totals *totals;
    struct jobs *jobs;
    struct audit *audit;
    struct dead_worker_streams *dead_worker_streams;
    struct watch *watch;
    struct admin_listener *admin_listener;
    struct admin_listener *publish_listener; /* or NULL */
    struct web_server *web_server;           /* or NULL */

    /* How late the master's loop runs a timer. */
    struct {
        struct event *timer;
        uint64_t due_us, latest_us, worst_us;
    } lag;
};
