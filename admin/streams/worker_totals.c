/* Live streams are never counted, only derived, so the books balance wherever a worker dies. */
#include "admin/streams/worker_totals.h"

#include "base/util/clock.h"

#include <assert.h>
#include <stdlib.h>

bool books_init(struct books *books, size_t seat_count)
{
    *books = (struct books){.seats = calloc(seat_count, sizeof *books->seats)};
    books->seat_count = books->seats ? seat_count : 0;
    return books->seats != NULL;
}

void books_free(struct books *books)
{
    for (size_t i = 0; i < books->seat_count; i++)
        findings_free(&books->seats[i].findings);
    free(books->seats);
}

void books_take_seat(struct seat *seat, pid_t pid, uint64_t serial, const struct slab *slab)
{
    assert(!seat->slab);
    seat->slab = slab;
    seat->pid = pid;
    seat->serial = serial;
    seat->started_ms = clock_monotonic_ms();
    seat->starts++;
}

/* Adds the first `size` bytes' worth. */
static void add_counters(struct slab_counters *sum, const struct slab_counters *part, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)sum)[i] += ((const uint64_t *)part)[i];
}

static void read_balanced(const struct seat *seat, struct slab_counters *out)
{
    slab_read_counters(seat->slab, out);
    out->by_reason[REASON_NONE] = 0;
    out->opened = max_u64(out->opened, counters_completed(out));
}

uint64_t books_vacate_seat(struct books *books, struct seat *seat)
{
    struct slab_counters counters;
    read_balanced(seat, &counters);
    uint64_t orphans = counters_live(&counters);
    counters.by_reason[REASON_WORKER_DIED] += orphans;
    add_counters(&books->departed, &counters, offsetof(struct slab_counters, by_state));
    findings_free(&seat->findings);
    seat->slab = NULL;
    return orphans;
}

struct seat *books_seat_from(const struct books *books, uint64_t serial)
{
    struct seat *lowest = NULL;
    for (struct seat *seat = books->seats; seat < books->seats + books->seat_count; seat++)
        if (seat->slab && seat->serial >= serial && (!lowest || seat->serial < lowest->serial))
            lowest = seat;
    return lowest;
}

void books_total(const struct books *books, struct slab_counters *out)
{
    *out = books->departed;
    for (size_t i = 0; i < books->seat_count; i++) {
        if (!books->seats[i].slab)
            continue;
        struct slab_counters counters;
        read_balanced(&books->seats[i], &counters);
        add_counters(out, &counters, sizeof counters);
    }
}

uint64_t counters_completed(const struct slab_counters *counters)
{
    uint64_t sum = 0;
    for (enum end_reason reason = REASON_NONE + 1; reason < REASON_COUNT; reason++)
        sum += counters->by_reason[reason];
    return sum;
}

uint64_t counters_live(const struct slab_counters *counters)
{
    uint64_t completed = counters_completed(counters);
    return counters->opened > completed ? counters->opened - completed : 0;
}

struct worker_condition seat_condition(const struct seat *seat, uint64_t stuck_after_ms)
{
    /* The clock comes first: were we held up after reading the pulse, it would look old. */
    uint64_t now_ms = clock_monotonic_ms();
    struct slab_pulse pulse;
    struct slab_counters counters;
    slab_read_pulse(seat->slab, &pulse);
    slab_read_counters(seat->slab, &counters);
    return (struct worker_condition){
        .now_ms = now_ms,
        .stuck_after_ms = stuck_after_ms,
        .tick_ms = max_u64(pulse.tick_ms, seat->started_ms),
        .ticks = pulse.ticks,
        .streams = counters_live(&counters),
    };
}

uint64_t seat_restarts(const struct seat *seat)
{
    return seat->starts > 0 ? seat->starts - 1 : 0;
}
