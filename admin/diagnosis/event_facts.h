/* What the history still holds about one event, for the commands `event` and `why`. */
#pragma once

#include "admin/streams/sliced_jobs.h"
#include "base/model/event_id.h"

/* To start, zero it and set `position`, or else `id`. */
struct event_facts {
    struct event_id id;
    uint64_t position;
    uint64_t waiting_since_ms;

    bool is_retained; /* the members below are set only if this is true */
    bool is_private;
    bool is_durable; /* it is a record of a durable stream */
    uint64_t time_ms, bytes;
    struct buffer topics; /* those under which it has not been deleted, joined by LF */
    struct buffer subject, peer;
};

enum event_lookup {
    EVENT_FOUND,
    EVENT_RETRY,  /* the job's step should return false */
    EVENT_FAILED, /* the job's error is set */
};

enum event_lookup event_facts_read(struct event_facts *facts, struct sliced_job *job);
void event_facts_free(struct event_facts *facts);

/* Fails with bad_request, and names the field, if the text is not an event's id. */
bool event_facts_set_id(struct event_facts *facts, const char *field, struct text id,
                        struct error *error);
