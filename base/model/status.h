/* What the master reports about its history, for the admin commands. */
#pragma once

#include "base/util/text.h"

struct history_status {
    uint64_t published; /* events appended to this node's log since the start */
    uint64_t events, bytes, oldest_age_ms;
    const char *error;    /* why publishing does not work now, or NULL */
    bool is_sync_overdue; /* the periodic fsync is late; publishing still works */
    struct {
        bool enabled, connected;
        bool has_backlog;    /* it lacks events or revocations that Redis had when it connected */
        uint64_t lag_events; /* events in Redis that are not yet in this node's log */
        uint64_t lag_ms;     /* time since this node last knew that it had every event */
        uint64_t reconnects;
    } redis;
};
