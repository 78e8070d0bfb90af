/* A count can arrive before the sequencer has said which ids a delete got, so recent counts are
 * kept for as long as any earlier delete is unanswered. */
#include "broker/publish/deletion_counts.h"

#include "base/util/clock.h"

#include <stdlib.h>

struct result {
    struct event_id id;
    uint64_t topics;
};

struct waiter {
    struct list link;
    struct deletion_counts *counts;
    struct completion completion;
    uint64_t records;
    struct event_id last_id; /* its epoch is 0 until the sequencer has answered */
    uint64_t stored_ms;      /* when the sequencer answered; monotonic */
    uint64_t next_result;    /* the results before this one have been examined */
    uint64_t topics;
};

void deletion_counts_init(struct deletion_counts *counts)
{
    *counts = (struct deletion_counts){0};
    list_init(&counts->waiters);
}

static uint64_t first_kept_result(const struct deletion_counts *counts)
{
    return counts->result_total - counts->results.length / sizeof(struct result);
}

static struct waiter *oldest_waiter(const struct deletion_counts *counts)
{
    return list_is_empty(&counts->waiters)
               ? NULL
               : container_of(counts->waiters.next, struct waiter, link);
}

static struct waiter *take_oldest_waiter(struct deletion_counts *counts)
{
    return container_of(list_take(&counts->waiters), struct waiter, link);
}

/* Frees the waiter, which must be on no list. */
static void answer(struct waiter *waiter, const struct error *error)
{
    struct completion completion = waiter->completion;
    struct outcome outcome = {.error = error, .count = waiter->topics};
    free(waiter);
    completion_call(completion, &outcome);
}

/* Adds up the waiter's results. Returns true once the last of them has arrived. */
static bool add_results(const struct deletion_counts *counts, struct waiter *waiter)
{
    const struct result *results = (const void *)counts->results.bytes;
    waiter->next_result = max_u64(waiter->next_result, first_kept_result(counts));
    while (waiter->last_id.epoch != 0 && waiter->next_result < counts->result_total) {
        struct result result = results[waiter->next_result++ - first_kept_result(counts)];
        if (result.id.epoch != waiter->last_id.epoch || result.id.number > waiter->last_id.number)
            continue;
        if (waiter->last_id.number - result.id.number < waiter->records)
            waiter->topics += result.topics;
        if (result.id.number == waiter->last_id.number)
            return true;
    }
    return false;
}

/* Deletes are stored in the order in which they were submitted, so a result that the oldest waiter
 * has examined is of no use to the others. */
static void answer_ready(struct deletion_counts *counts)
{
    uint64_t examined = first_kept_result(counts);
    for (struct waiter *waiter; (waiter = oldest_waiter(counts));) {
        waiter->next_result = max_u64(waiter->next_result, examined);
        bool is_complete = add_results(counts, waiter);
        examined = waiter->next_result;
        if (!is_complete)
            break;
        answer(take_oldest_waiter(counts), NULL);
    }
    if (deletion_counts_is_idle(counts))
        buffer_free(&counts->results);
    else if (examined == counts->result_total)
        buffer_clear(&counts->results);
}

static void on_stored(void *owner, uint64_t tag, const struct outcome *outcome)
{
    (void)tag;
    struct waiter *waiter = owner;
    struct deletion_counts *counts = waiter->counts;
    waiter->stored_ms = clock_monotonic_ms();
    if (outcome->error || !event_id_parse(outcome->id, &waiter->last_id)) {
        list_remove(&waiter->link);
        answer(waiter, outcome->error);
    }
    answer_ready(counts);
}

bool deletion_counts_wrap(struct deletion_counts *counts, size_t records,
                          struct completion *completion)
{
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter)
        return false;
    *waiter = (struct waiter){.counts = counts,
                              .completion = *completion,
                              .records = records,
                              .next_result = counts->result_total};
    list_append(&counts->waiters, &waiter->link);
    *completion = (struct completion){on_stored, waiter, 0};
    return true;
}

void deletion_counts_report(struct deletion_counts *counts, struct event_id id, uint64_t topics)
{
    if (deletion_counts_is_idle(counts))
        return;
    /* If memory runs out, the result is dropped and its delete times out. */
    buffer_append(&counts->results, &(struct result){id, topics}, sizeof(struct result));
    counts->result_total += !counts->results.failed;
    counts->results.failed = false;
    answer_ready(counts);
}

void deletion_counts_expire(struct deletion_counts *counts, uint64_t timeout_ms)
{
    static const struct error late = {
        ERROR_OUTCOME_UNKNOWN,
        "the deletion is stored, but this node has not finished applying it; it is safe to repeat"};
    for (struct waiter *waiter;
         (waiter = oldest_waiter(counts)) && waiter->last_id.epoch != 0 &&
         clock_since(clock_monotonic_ms(), waiter->stored_ms) >= timeout_ms;) {
        answer(take_oldest_waiter(counts), &late);
        answer_ready(counts);
    }
}
