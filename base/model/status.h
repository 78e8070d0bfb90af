/* What the master reports about its history and its topics, for the admin commands. */
#pragma once

#include "base/util/text.h"

struct history_status {
    uint64_t published; /* events appended to this node's log since the start */
    uint64_t events, bytes, oldest_age_ms;
    const char *error;    /* why publishing does not work now, or NULL */
    bool is_sync_overdue; /* the periodic one; publishing goes on without it */
    struct {
        bool enabled, connected;
        uint64_t lag_events; /* in Redis, but not yet in this node's log */
        uint64_t lag_ms;     /* since this node last knew that it had everything */
        uint64_t reconnects;
    } redis;
};

struct topic_status {
    struct text topic;
    uint64_t events; /* retained */
    double rate;     /* events a second, of late */
    bool finished;
};

typedef void topic_visitor(void *context, const struct topic_status *status);
