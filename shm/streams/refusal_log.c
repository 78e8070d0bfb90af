/* The writer fills an entry and then advances `head`. A reader copies an entry and then reads
 * `head` again, which shows whether the writer may have reached that entry meanwhile. */
#include "shm/streams/refusal_log.h"

#include "base/util/clock.h"

#define TERMINATE(array) ((array)[sizeof(array) - 1] = '\0')

void refusal_log_append(struct refusal_log *log, const struct refusal *refusal)
{
    uint64_t head = log->head;
    atomic_thread_fence(memory_order_release);
    log->entries[head % REFUSAL_RING_ENTRIES] = *refusal;
    atomic_store_explicit(&log->head, head + 1, memory_order_release);
}

const struct refusal *refusal_log_record(struct refusal_log *log, struct refusal_kind kind,
                                         struct text message, const struct request_summary *request)
{
    struct refusal refusal = {.monotonic_us = clock_monotonic_us(),
                              .wall_ms = clock_wall_ms(),
                              .kind = kind,
                              .request = *request};
    REFUSAL_SET(refusal.message, message);
    refusal_hide_tokens(refusal.message);
    refusal_hide_tokens(refusal.request.path);
    refusal_hide_tokens(refusal.request.topics);
    refusal_log_append(log, &refusal);
    refusal_counts_add(&log->counts, kind, 1);
    return &log->entries[(log->head - 1) % REFUSAL_RING_ENTRIES];
}

bool refusal_log_read(const struct refusal_log *log, uint64_t position, struct refusal *out)
{
    if (position >= log->head)
        return false;
    *out = log->entries[position % REFUSAL_RING_ENTRIES];
    atomic_thread_fence(memory_order_acquire);
    TERMINATE(out->message);
    TERMINATE(out->request.method);
    TERMINATE(out->request.path);
    TERMINATE(out->request.subject);
    TERMINATE(out->request.topics);
    return log->head - position < REFUSAL_RING_ENTRIES && out->kind.code < REFUSAL_CODE_COUNT;
}

/* Returns the kind's entry, or else the first unused one, or else REFUSAL_KINDS. */
static size_t index_of(const struct refusal_counts *counts, struct refusal_kind kind)
{
    size_t index = 0;
    while (index < REFUSAL_KINDS && counts->kinds[index].count > 0 &&
           (counts->kinds[index].kind.status != kind.status ||
            counts->kinds[index].kind.code != kind.code))
        index++;
    return index;
}

void refusal_counts_add(struct refusal_counts *counts, struct refusal_kind kind, uint64_t count)
{
    size_t index = index_of(counts, kind);
    if (index == REFUSAL_KINDS)
        return;
    struct refusal_count *entry = &counts->kinds[index];
    entry->kind = kind;
    atomic_store_explicit(&entry->count, entry->count + count, memory_order_release);
}

void refusal_counts_merge(struct refusal_counts *sum, const struct refusal_counts *part)
{
    for (size_t i = 0; i < REFUSAL_KINDS && part->kinds[i].count > 0; i++) {
        struct refusal_kind kind = part->kinds[i].kind;
        if (kind.code < REFUSAL_CODE_COUNT)
            refusal_counts_add(sum, kind, part->kinds[i].count);
    }
}

uint64_t refusal_counts_get(const struct refusal_counts *counts, struct refusal_kind kind)
{
    size_t index = index_of(counts, kind);
    return index < REFUSAL_KINDS ? counts->kinds[index].count : 0;
}
