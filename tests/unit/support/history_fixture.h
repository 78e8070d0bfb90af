/* A log tail over a real log and topic index in a temporary folder, where the test decides what is
 * evicted. Every call fails the test if it cannot do its work. */
#pragma once

#include "tests/unit/support/test_log.h"
#include "worker/history/log_tail.h"

#define HISTORY_FIXTURE_CLASSES 6
#define HISTORY_FIXTURE_MAX_EVENTS 3
#define HISTORY_FIXTURE_OWNERS 16

struct history_fixture {
    struct test_log log;
    struct config_class classes[HISTORY_FIXTURE_CLASSES - 1];
    struct event_base *base;
    struct topic_table *table;
    struct log_reader *reader;
    struct topic_reader *topics;
    struct wake_filter *wake_filter;
    struct log_tail *log_tail;
    uint64_t last;   /* the last position; an entry's time is its position too */
    uint64_t now_ms; /* when subscriptions open */
    unsigned wakes[HISTORY_FIXTURE_OWNERS]; /* by owner */
};

/* Only a `clustered` log can be behind a client's cursor. */
void history_fixture_open(struct history_fixture *fixture, bool clustered);
void history_fixture_close(struct history_fixture *fixture);

/* The retention class of an event with this first topic: 1 for a/2/x and b, 2 for a/1, and
 * usually 0. Under a/latest/ it is 3 and keeps the latest, under a/few/ it is 4 and has
 * max_events, and under a/all/ it is 5 and keeps all. */
unsigned history_fixture_class(struct text topic);

/* Commits an event on LF-joined `topics`, and returns its position. */
uint64_t history_fixture_publish(struct history_fixture *fixture, struct text topics,
                                 struct text data);
/* Commits the end of a topic. */
void history_fixture_finish(struct history_fixture *fixture, struct text topic);
/* Commits a deletion. It takes effect at once; history_fixture_maintain completes it. */
void history_fixture_delete(struct history_fixture *fixture, struct text selector);
/* Completes the deletions, and moves the topic index from memory to its files. */
void history_fixture_maintain(struct history_fixture *fixture);
/* Skips `count` positions, as if their entries had never reached this node. */
void history_fixture_make_lost_range(struct history_fixture *fixture, uint64_t count);
/* Evicts the entries of one class up to a position. */
void history_fixture_evict(struct history_fixture *fixture, unsigned class, uint64_t through);

/* Opens a subscription. Its opening is appended to `out`, unless a batch will have it. */
struct subscription *history_fixture_subscribe(struct history_fixture *fixture,
                                               const struct subscribe_options *options,
                                               uint32_t owner, struct buffer *out);

/* Polls until the log tail has caught up. */
void history_fixture_catch_up(struct history_fixture *fixture);
