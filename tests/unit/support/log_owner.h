/* A minimal owner of the log, for tests of points and compaction. It does what the topic index
 * does, with one array: it keeps, hides and deletes records, and saves its state with each point.
 *
 * Topics are named "CLASS/NUMBER". The class "latest" has keep: "latest", "all" has keep: "all",
 * and any other is the default class. Each event's data is "<position>", padded. */
#pragma once

#include "broker/log/compaction/compaction.h"
#include "tests/unit/support/test_log.h"

#define OWNER_POSITIONS 8192

enum owned_state {
    OWNED_NONE,
    OWNED_LIVE,
    OWNED_KEPT,
    OWNED_EVICTED,
    OWNED_DELETED,
};

struct owned_records {
    struct owned_record {
        enum owned_state state;
        char topic[16];
        uint32_t length;
        uint8_t list_index;
    } at[OWNER_POSITIONS];
};

struct log_owner {
    struct test_log log;
    struct config_class classes[2];
    struct owned_records records, saved_records;
    struct buffer saved_point;
    bool wants_point, was_resumed;
    size_t commits; /* reported since the last start */
    struct erasure erasure;
};

/* For cmocka: *state is a running owner. Every class has 32 KiB. */
int log_owner_set_up(void **state);
int log_owner_tear_down(void **state);
#define owner_test(name) \
    cmocka_unit_test_setup_teardown(name, log_owner_set_up, log_owner_tear_down)

/* Stops as kill -9 would, and starts from the last point, or with `rebuild` from nothing. */
void log_owner_crash(struct log_owner *owner, bool rebuild);
/* These return the record's position. */
uint64_t log_owner_publish(struct log_owner *owner, const char *topic);
uint64_t log_owner_delete(struct log_owner *owner, const char *topic);
/* Saves a point, and removes the files that the log then hands out. */
void log_owner_save(struct log_owner *owner);

/* Returns the compaction that is due, or NULL. Deletions are due at once. */
struct compaction *log_owner_plan(struct log_owner *owner);
/* Runs one step. Returns false if the compaction is over. */
bool log_owner_step(struct log_owner *owner, struct compaction *compaction);
/* Runs compactions until none is due, and returns how many. */
size_t log_owner_compact(struct log_owner *owner);

/* True if the event at `position` is live or kept. */
bool log_owner_counts(const struct log_owner *owner, uint64_t position);
/* Asserts that a new reader gets each live or kept event with its own data and id. */
void log_owner_check_readable(struct log_owner *owner);
/* True if any file of the folder holds the data of the event at `position`. */
bool log_owner_is_on_disk(const struct log_owner *owner, uint64_t position);
