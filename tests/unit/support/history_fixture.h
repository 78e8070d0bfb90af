/* A feed over a real log in a temporary folder, with eviction in the test's hands. Every call
 * fails the test if it cannot do its work. */
#pragma once

#include "tests/unit/support/test_log.h"
#include "worker/history/log_tail.h"

#define RIG_CLASSES 3
#define RIG_OWNERS 16

struct rig {
    struct test_log log;
    struct config_class classes[RIG_CLASSES - 1];
    struct log_reader *reader;
    struct log_tail *log_tail;
    uint64_t last;              /* the last position; an entry's time is its position too */
    unsigned wakes[RIG_OWNERS]; /* by owner */
};

/* A log in a cluster, unlike a single node's, may be behind a client's cursor. */
void rig_open(struct rig *rig, bool clustered);
void rig_close(struct rig *rig);

/* The retention class that a first topic picks: 1 for a/2/x and b, 2 for a/1, otherwise 0. */
unsigned rig_class(struct text topic);

/* Commits an event on LF-joined `topics`, and returns its position. */
uint64_t rig_publish(struct rig *rig, struct text topics, struct text data);
/* Commits the end of a topic. */
void rig_finish(struct rig *rig, struct text topic);
/* Passes over positions whose entries never arrive. */
void rig_make_lost_range(struct rig *rig, uint64_t count);
/* Evicts the entries of one class up to a position. */
void rig_evict(struct rig *rig, unsigned class, uint64_t through);

/* Polls until the feed has caught up. */
void rig_catch_up(struct rig *rig);
