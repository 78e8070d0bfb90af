/* The state that the parts of the admin side share. Only files under admin/ include this. It holds
 * the parts by pointer, so that it need not include their headers. */
#pragma once

#include "admin/admin.h"

struct admin {
    struct event_base *base;
    const struct config *config;
    struct master_api master;
    uint64_t started_ms;
    bool is_draining;
    enum admin_hold hold;

    struct worker_totals *totals;
    struct jobs *jobs;
    struct audit *audit;
    struct dead_worker_streams *dead_worker_streams;
    struct refusal_log *refusals; /* the master's own, and those of workers that have ended */
    struct busiest *busiest;
    struct watch *watch;
    struct api_calls *api_calls;
    struct history_readers *history_readers;
    struct admin_listener *admin_listener;
    struct admin_listener *publish_listener; /* or NULL */
    struct web_server *web_server;           /* or NULL */

    /* The lag of the master's event loop: how late it runs a periodic timer. */
    struct {
        struct event *timer;
        uint64_t due_us, latest_us, worst_us;
    } lag;
};
