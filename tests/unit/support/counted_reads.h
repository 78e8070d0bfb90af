/* Counts the reads that a log tail makes of the log and of the topic index, and makes some of them
 * wait as if for the disk. Include it in one file of a test, and add that test to COUNTING_TESTS in
 * mk/test.mk, so that the linker sends the calls through here. */
#pragma once

#include "tests/unit/support/history_fixture.h"
#include "tests/unit/support/unit.h"

#include <errno.h>

static struct {
    const struct history_fixture *fixture; /* only its readers are counted */
    uint64_t count;
    uint32_t retry_one_in; /* 0 for never */
    uint64_t seed;
} counted_reads;

/* Returns true if the read must be tried again. */
static bool count_read(const void *reader, uint64_t cost)
{
    const struct history_fixture *fixture = counted_reads.fixture;
    if (!fixture || (reader != fixture->reader && reader != fixture->topics))
        return false;
    counted_reads.count += cost;
    errno = EAGAIN;
    return counted_reads.retry_one_in > 0 &&
           random_below(&counted_reads.seed, counted_reads.retry_one_in) == 0;
}

/* clang-format off */
/* NOLINTBEGIN: the linker chooses these names. */
#define WRAP(type, retry, cost, name, parameters, arguments)              \
    type __real_##name parameters;                                        \
    type __wrap_##name parameters;                                        \
    type __wrap_##name parameters                                         \
    {                                                                     \
        return count_read(reader, cost) ? retry : __real_##name arguments; \
    }
#define WRAP_INDEX(cost, name, parameters, arguments) \
    WRAP(enum index_result, INDEX_RETRY, cost, name, parameters, arguments)

WRAP(enum log_step, LOG_RETRY, 1, log_reader_read,
     (struct log_reader *reader, uint64_t position, struct log_entry *out), (reader, position, out))
WRAP(enum log_step, LOG_RETRY, 1, log_reader_follow,
     (struct log_reader *reader, struct log_entry *out), (reader, out))
WRAP_INDEX(1, topic_reader_row,
           (struct topic_reader *reader, struct text selector, struct topic_row *out),
           (reader, selector, out))
WRAP_INDEX(1, topic_reader_forwards,
           (struct topic_reader *reader, struct text selector, uint64_t after, uint64_t through,
            struct position_page *page),
           (reader, selector, after, through, page))
WRAP_INDEX(1, topic_reader_backwards,
           (struct topic_reader *reader, struct text selector, uint64_t after, uint64_t through,
            struct position_page *page),
           (reader, selector, after, through, page))
WRAP_INDEX(1, topic_reader_loss,
           (struct topic_reader *reader, struct text selector, uint64_t after, bool exact,
            struct topic_loss *out),
           (reader, selector, after, exact, out))
WRAP_INDEX(1, topic_reader_deletion,
           (struct topic_reader *reader, struct text selector, uint64_t after, uint64_t *position),
           (reader, selector, after, position))
WRAP_INDEX(limit, topic_reader_scan,
           (struct topic_reader *reader, struct text prefix, struct buffer *after, size_t limit,
            topic_row_visitor *visit, void *context, bool *done),
           (reader, prefix, after, limit, visit, context, done))
/* This is part of reading an entry, so it has no cost of its own. */
WRAP_INDEX(0, topic_reader_visibility,
           (struct topic_reader *reader, struct text topic, uint64_t position, bool past_eviction,
            enum topic_visibility *out),
           (reader, topic, position, past_eviction, out))
/* NOLINTEND */
/* clang-format on */
