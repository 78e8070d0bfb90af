/* A row is what the topic index stores about one topic, or about one wildcard.
 *
 * A row outlives the topic's events, which is how the broker tells a new topic from one that lost
 * events. Positions are 0 for "none", and times are wall-clock milliseconds. All zeros is the row
 * of a topic that the broker does not know. Nothing here does I/O. */
#pragma once

#include "base/model/topic.h"

#define TOPIC_RATE_PERIOD_MS 5000

enum topic_flag {
    TOPIC_FIRST = 1,       /* created with `first`: no loss before `created` counts against it */
    TOPIC_ABANDONED = 2,   /* its end has the reason "abandoned" */
    TOPIC_HAS_PRIVATE = 4, /* it has had a private event since it was created */
};

struct topic_row {
    /* Topics and wildcards. For a wildcard, each is the highest value among its topics. */
    uint64_t evicted;   /* the last entry that was evicted while it was readable */
    uint64_t trimmed;   /* the last event that max_events hid */
    uint64_t erased;    /* the last entry that a deletion hid */
    uint64_t erased_by; /* the last deletion that hid an entry, which may be an earlier entry */
    /* The summary's tenant_evictions after its last eviction for a tenant. Those are not in order
     * of position, so `evicted` does not show that another has happened. */
    uint64_t tenant_eviction;

    /* Topics and wildcards. */
    uint64_t deleted;  /* the last record that deleted exactly this topic or wildcard */
    uint64_t empty_ms; /* since when nothing has been retained; 0 while something is */

    /* Before this row was made, an earlier one may have been forgotten with losses up to here. */
    uint64_t forgotten;

    /* Wildcards only. */
    uint64_t topics; /* how many of its topics are in use; see topic_row_in_use */

    /* Topics only. */
    uint64_t created;                 /* the record that created it; 0 again after a deletion */
    uint64_t flags;                   /* enum topic_flag */
    uint64_t last_event;              /* its newest event, which may have been evicted */
    uint64_t last_event_bytes;        /* the size of that event's record; 0 once it is evicted */
    uint64_t end;                     /* its end; 0 if it is open, or the end was evicted */
    uint64_t events, bytes;           /* its readable events, and the size of their records */
    uint64_t first_readable;          /* entries before this position are hidden under this topic */
    uint64_t written_ms;              /* the last publish or touch; both timers count from here */
    uint64_t finish_after_ms, ttl_ms; /* 0: no such timer */
    uint64_t settings; /* its newest record with settings; 0 unless it is a durable stream */

    /* Topics only, for the master's own bookkeeping. */
    uint64_t released; /* hidden entries up to here no longer count against a budget */
    /* An event and an end that eviction has passed over, because of keep: "latest". */
    uint64_t kept_event, kept_end;
    uint64_t last_event_list, end_list, end_bytes;
    /* These two are on a clock that ignores steps of the wall clock. */
    uint64_t silent_since_ms; /* written_ms, if the topic has a timer */
    uint64_t timer_ms;        /* when its entry in the timer queue is due; 0 if it has none */
    uint64_t rate_events[2];  /* events in the period of written_ms, and in the period before */
};

/* True if the topic has something retained or a timer running; for a wildcard, if any of its
 * topics does. A row that is in use is never forgotten. */
static inline bool topic_row_in_use(const struct topic_row *row)
{
    return row->events > 0 || row->end > 0 || row->finish_after_ms > 0 || row->ttl_ms > 0 ||
           row->topics > 0 || row->settings > 0;
}

enum topic_visibility {
    TOPIC_READABLE,
    TOPIC_TRIMMED, /* hidden by max_events: only a live stream that keeps up may still get it */
    TOPIC_ERASED,  /* deleted: nobody may get it */
    TOPIC_EVICTED,
};

/* Whether the entry at `position` may be read under the topic with this row. `past_eviction` says
 * that the entry is at or before its segment list's evicted_through. The log still holds such an
 * entry only in a class that keeps events. An entry that was evicted for a tenant's sake is
 * before both first_readable and `evicted`. */
enum topic_visibility topic_row_visibility(const struct topic_row *row, uint64_t position,
                                           bool past_eviction);

/* True while the entry counts against its budget on this topic's account. A hidden entry does so
 * until the master has released it. */
bool topic_row_holds(const struct topic_row *row, uint64_t position, bool past_eviction);

/* Changes a topic's row as the deletion record at `position` does. */
void topic_row_delete(struct topic_row *row, uint64_t position);

/* The last position that the row says was lost or hidden. */
uint64_t topic_row_last_position(const struct topic_row *row);

/* Events a second, over about the five seconds before `now_ms`. */
double topic_row_rate(const struct topic_row *row, uint64_t now_ms);

#define TOPIC_ROW_MAX_BYTES 384

/* Returns the length, which is never 0. */
size_t topic_row_encode(const struct topic_row *row, char out[TOPIC_ROW_MAX_BYTES]);
/* False if the bytes are malformed. Fields that a later release has added are skipped. */
bool topic_row_decode(struct text encoded, struct topic_row *out);
