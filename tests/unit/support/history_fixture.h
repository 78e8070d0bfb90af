/* A log tail over a real log in a temporary folder, where the test decides what is evicted. Every
 * call fails the test if it cannot do its work. */
#pragma once

#include "tests/unit/support/test_log.h"
#include "worker/history/log_tail.h"

#define HISTORY_FIXTURE_CLASSES 3
#define HISTORY_FIXTURE_OWNERS 16

struct history_fixture {
    struct test_log log;
    struct config_class classes[HISTORY_FIXTURE_CLASSES - 1];
    struct log_reader *reader;
    struct log_tail *log_tail;
    uint64_t last; /* the last position; an entry's time is its position too */
    unsigned wakes[HISTORY_FIXTURE_OWNERS]; /* by owner */
};

/* Only a `clustered` log can be behind a client's cursor. */
void history_fixture_open(struct history_fixture *fixture, bool clustered);
void history_fixture_close(struct history_fixture *fixture);

/* The retention class of an event with this first topic: 1 for a/2/x and b, 2 for a/1, and
 * otherwise 0. */
unsigned history_fixture_class(struct text topic);

/* Commits an event on LF-joined `topics`, and returns its position. */
uint64_t history_fixture_publish(struct history_fixture *fixture, struct text topics,
                                 struct text data);
/* Commits the end of a topic. */
void history_fixture_finish(struct history_fixture *fixture, struct text topic);
/* Skips `count` positions, as if their entries had never reached this node. */
void history_fixture_make_lost_range(struct history_fixture *fixture, uint64_t count);
/* Evicts the entries of one class up to a position. */
void history_fixture_evict(struct history_fixture *fixture, unsigned class, uint64_t through);

/* Opens a subscription, and appends its opening to `out`. */
struct subscription *history_fixture_subscribe(struct history_fixture *fixture,
                                               const struct subscribe_options *options,
                                               uint32_t owner, struct buffer *out);

/* Polls until the log tail has caught up. */
void history_fixture_catch_up(struct history_fixture *fixture);
