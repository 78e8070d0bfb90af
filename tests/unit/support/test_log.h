/* A real event log in a temporary folder, for unit tests. Every call asserts that it worked. */
#pragma once

#include "broker/log/writer.h"
#include "shm/log/reader.h"

struct test_log {
    char path[64];
    /* The history's limits are 256 MiB and 24 hours. After a change, call log_writer_configure. */
    struct config config;
    struct log_writer *writer;
};

/* Creates only the folder and the config, for a test that opens the log itself. */
void test_log_prepare(struct test_log *log);
void test_log_open(struct test_log *log);
/* Stops, if it is running, and removes the folder. */
void test_log_remove(struct test_log *log);

/* Readers must be closed before a stop. If not `orderly`, it is as if the process were killed. */
void test_log_stop(struct test_log *log, bool orderly);
void test_log_start(struct test_log *log);

struct log_reader *test_log_reader(struct test_log *log);

/* Each commits one record, runs eviction, and returns the position. Topics are joined by LF. */
uint64_t test_log_event(struct test_log *log, const char *topics, const char *data);
uint64_t test_log_end(struct test_log *log, const char *topic);
uint64_t test_log_lost_range(struct test_log *log);
uint64_t test_log_append(struct test_log *log, struct record record, struct text name,
                         struct text data);

/* Evicts what would be gone at this wall time. */
void test_log_trim(struct test_log *log, uint64_t now_us);
/* Evicts everything. */
void test_log_expire(struct test_log *log);

/* For cmocka: an open log as *state, with warnings silenced. */
int test_log_set_up(void **state);
int test_log_tear_down(void **state);
#define log_test(name) cmocka_unit_test_setup_teardown(name, test_log_set_up, test_log_tear_down)

/* Takes effect at once if the log is open. The classes are borrowed. */
void test_log_classes(struct test_log *log, const struct config_class *classes, size_t count);

/* Describes the log with one character for each position, as a new reader sees it: the first byte
 * of an event's data, '$' for an end, '?' in a lost range, and '.' for anything else that the
 * reader skips. The result is valid until the next call. */
const char *test_log_story(struct test_log *log);
