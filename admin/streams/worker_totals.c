/* Live streams are never counted, only derived, so the books balance wherever a worker dies. */
#include "admin/streams/worker_totals.h"

#include "base/util/clock.h"

#include <assert.h>
#include <stdlib.h>

bool books_init(struct books *books, size_t worker_slot_count)
{
    *books = (struct books){.worker_slots = calloc(worker_slot_count, sizeof *books->worker_slots)};
    books->worker_slot_count = books->worker_slots ? worker_slot_count : 0;
    return books->worker_slots != NULL;
}

void books_free(struct books *books)
{
    for (size_t i = 0; i < books->worker_slot_count; i++)
        findings_free(&books->worker_slots[i].findings);
    free(books->worker_slots);
}

void books_take_worker_slot(struct worker_slot *worker_slot, pid_t pid, uint64_t serial,
                            const struct stream_table *stream_table)
{
    assert(!worker_slot->stream_table);
    worker_slot->stream_table = stream_table;
    worker_slot->pid = pid;
    worker_slot->serial = serial;
    worker_slot->started_ms = clock_monotonic_ms();
    worker_slot->starts++;
}

/* Adds the first `size` bytes' worth. */
static void add_counters(struct stream_counters *sum, const struct stream_counters *part,
                         size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)sum)[i] += ((const uint64_t *)part)[i];
}

static void read_balanced(const struct worker_slot *worker_slot, struct stream_counters *out)
{
    stream_table_read_counters(worker_slot->stream_table, out);
    out->by_reason[REASON_NONE] = 0;
    out->opened = max_u64(out->opened, counters_completed(out));
}

uint64_t books_vacate_worker_slot(struct books *books, struct worker_slot *worker_slot)
{
    struct stream_counters counters;
    read_balanced(worker_slot, &counters);
    uint64_t orphans = counters_live(&counters);
    counters.by_reason[REASON_WORKER_DIED] += orphans;
    add_counters(&books->departed, &counters, offsetof(struct stream_counters, by_state));
    findings_free(&worker_slot->findings);
    worker_slot->stream_table = NULL;
    return orphans;
}

struct worker_slot *books_worker_slot_from(const struct books *books, uint64_t serial)
{
    struct worker_slot *lowest = NULL;
    for (struct worker_slot *worker_slot = books->worker_slots;
         worker_slot < books->worker_slots + books->worker_slot_count; worker_slot++)
        if (worker_slot->stream_table && worker_slot->serial >= serial &&
            (!lowest || worker_slot->serial < lowest->serial))
            lowest = worker_slot;
    return lowest;
}

void books_total(const struct books *books, struct stream_counters *out)
{
    *out = books->departed;
    for (size_t i = 0; i < books->worker_slot_count; i++) {
        if (!books->worker_slots[i].stream_table)
            continue;
        struct stream_counters counters;
        read_balanced(&books->worker_slots[i], &counters);
        add_counters(out, &counters, sizeof counters);
    }
}

uint64_t counters_completed(const struct stream_counters *counters)
{
    uint64_t sum = 0;
    for (enum end_reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        sum += counters->by_reason[reason];
    return sum;
}

uint64_t counters_live(const struct stream_counters *counters)
{
    uint64_t completed = counters_completed(counters);
    return counters->opened > completed ? counters->opened - completed : 0;
}

struct worker_condition worker_slot_condition(const struct worker_slot *worker_slot,
                                              uint64_t stuck_after_ms)
{
    /* The clock comes first: were we held up after reading the pulse, it would look old. */
    uint64_t now_ms = clock_monotonic_ms();
    struct loop_heartbeat loop_heartbeat;
    struct stream_counters counters;
    stream_table_read_loop_heartbeat(worker_slot->stream_table, &loop_heartbeat);
    stream_table_read_counters(worker_slot->stream_table, &counters);
    return (struct worker_condition){
        .now_ms = now_ms,
        .stuck_after_ms = stuck_after_ms,
        .tick_ms = max_u64(loop_heartbeat.tick_ms, worker_slot->started_ms),
        .ticks = loop_heartbeat.ticks,
        .streams = counters_live(&counters),
    };
}

uint64_t worker_slot_restarts(const struct worker_slot *worker_slot)
{
    return worker_slot->starts > 0 ? worker_slot->starts - 1 : 0;
}
