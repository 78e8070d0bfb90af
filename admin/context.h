/* What the parts of the admin side share. For files in this folder alone. */
#pragma once

#include "admin/admin.h"
#include "admin/streams/worker_totals.h"

struct admin {
    struct event_base *base;
    const struct config *config;
    struct master_api host;
    uint64_t started_ms;
    bool is_draining;

    struct books books;
    struct jobs *jobs;
    struct audit *audit;
    struct graveyard *graveyard;
    struct watch *watch;
    struct server *admin_server;
    struct server *publish_server; /* or NULL */
    struct http *http;             /* or NULL */

    /* How late the master's loop runs a timer. */
    struct {
        struct event *timer;
        uint64_t due_us, latest_us, worst_us;
    } lag;
};
