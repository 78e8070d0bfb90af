/* Sums the workers' counters. The number of live streams is never counted directly: it is the
 * streams opened minus the streams completed. The totals therefore add up no matter at which
 * instruction a worker is killed. */
#include "admin/streams/worker_totals.h"

#include "base/os/handover.h"
#include "base/util/clock.h"

#include <assert.h>
#include <stdlib.h>

struct worker_totals *worker_totals_new(void)
{
    return calloc(1, sizeof(struct worker_totals));
}

void worker_totals_free(struct worker_totals *totals)
{
    if (!totals)
        return;
    for (size_t i = 0; i < totals->worker_count; i++)
        findings_free(&totals->workers[i].findings);
    free(totals);
}

void worker_totals_save(const struct worker_totals *totals, struct buffer *out)
{
    uint64_t earlier_restarts = totals->earlier_restarts;
    for (size_t i = 0; i < totals->worker_count; i++) {
        const struct worker_entry *worker = &totals->workers[i];
        if (!worker->stream_table) {
            earlier_restarts += worker_entry_restarts(worker);
            continue;
        }
        binary_put_u64(out, worker->started_ms);
        binary_put_u64(out, worker->starts);
    }
    binary_put_u64(out, earlier_restarts);
    handover_put_struct(out, &totals->dead_workers, sizeof totals->dead_workers);
}

void worker_totals_restore(struct worker_totals *totals, struct binary_reader *in)
{
    for (size_t i = 0; i < totals->worker_count; i++) {
        struct worker_entry *worker = &totals->workers[i];
        if (!worker->stream_table)
            continue;
        worker->is_old = true;
        worker->started_ms = binary_get_u64(in);
        worker->starts = binary_get_u64(in);
    }
    totals->earlier_restarts = binary_get_u64(in);
    handover_get_struct(in, &totals->dead_workers, sizeof totals->dead_workers);
}

bool worker_entry_is_unused(const struct worker_entry *worker)
{
    return !worker->stream_table && (worker->is_old || worker->starts == 0);
}

void worker_entry_start(struct worker_entry *worker, pid_t pid, uint64_t serial,
                        const struct stream_table *stream_table)
{
    assert(!worker->stream_table);
    worker->stream_table = stream_table;
    worker->pid = pid;
    worker->serial = serial;
    worker->started_ms = clock_monotonic_ms();
    worker->starts++;
}

/* Adds the counters in the first `size` bytes of `part` to `sum`. */
static void add_counters(struct stream_counters *sum, const struct stream_counters *part,
                         size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)sum)[i] += ((const uint64_t *)part)[i];
}

/* Reads a worker's counters, and corrects them so that no more streams have completed than were
 * opened. */
static void read_consistent_counters(const struct worker_entry *worker, struct stream_counters *out)
{
    stream_table_read_counters(worker->stream_table, out);
    out->by_reason[REASON_NONE] = 0;
    out->opened = max_u64(out->opened, counters_completed(out));
}

uint64_t worker_totals_add_dead_worker(struct worker_totals *totals, struct worker_entry *worker)
{
    struct stream_counters counters;
    read_consistent_counters(worker, &counters);
    uint64_t live_streams = counters_live(&counters);
    counters.by_reason[REASON_WORKER_DIED] += live_streams;
    add_counters(&totals->dead_workers, &counters, offsetof(struct stream_counters, by_state));
    findings_free(&worker->findings);
    worker->stream_table = NULL;
    return live_streams;
}

struct worker_entry *worker_totals_next_worker(struct worker_totals *totals, uint64_t serial)
{
    struct worker_entry *lowest = NULL;
    for (struct worker_entry *worker = totals->workers;
         worker < totals->workers + totals->worker_count; worker++)
        if (worker->stream_table && worker->serial >= serial &&
            (!lowest || worker->serial < lowest->serial))
            lowest = worker;
    return lowest;
}

void worker_totals_sum(const struct worker_totals *totals, struct stream_counters *out)
{
    *out = totals->dead_workers;
    for (size_t i = 0; i < totals->worker_count; i++) {
        if (!totals->workers[i].stream_table)
            continue;
        struct stream_counters counters;
        read_consistent_counters(&totals->workers[i], &counters);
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

struct worker_condition worker_entry_condition(const struct worker_entry *worker,
                                               uint64_t stuck_after_ms)
{
    /* Read the clock first. Otherwise, if this process were delayed after reading the loop
     * heartbeat, the worker would look stalled. */
    uint64_t now_ms = clock_monotonic_ms();
    struct loop_heartbeat loop;
    struct stream_counters counters;
    stream_table_read_loop_heartbeat(worker->stream_table, &loop);
    stream_table_read_counters(worker->stream_table, &counters);
    return (struct worker_condition){
        .now_ms = now_ms,
        .stuck_after_ms = stuck_after_ms,
        .tick_ms = max_u64(loop.tick_ms, worker->started_ms),
        .ticks = loop.ticks,
        .streams = counters_live(&counters),
    };
}

uint64_t worker_entry_restarts(const struct worker_entry *worker)
{
    return worker->starts > 0 ? worker->starts - 1 : 0;
}
