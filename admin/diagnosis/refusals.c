/* Merges refusal logs by time. Each log is already in that order. */
#include "admin/diagnosis/refusals.h"

#include "admin/context.h"
#include "base/os/handover.h"

#include <stdlib.h>

static void read_next_time(struct refusal_source *source)
{
    struct refusal next;
    if (source->remaining > 0 && refusal_log_read(source->log, source->remaining - 1, &next))
        source->next_us = next.monotonic_us;
    else
        source->remaining = 0;
}

static void add_source(struct refusal_walk *walk, const struct refusal_log *log)
{
    struct refusal_source *source = &walk->sources[walk->source_count++];
    *source = (struct refusal_source){.log = log, .remaining = log->head};
    read_next_time(source);
}

void refusal_walk_begin(struct refusal_walk *walk, const struct admin *admin)
{
    walk->source_count = walk->taken = 0;
    add_source(walk, admin->refusals);
    for (size_t i = 0; i < admin->totals->worker_count; i++)
        if (admin->totals->workers[i].stream_table)
            add_source(walk, stream_table_refusals(admin->totals->workers[i].stream_table));
}

bool refusal_walk_next(struct refusal_walk *walk, struct refusal *out)
{
    while (walk->taken < REFUSALS_KEPT) {
        struct refusal_source *newest = NULL;
        for (struct refusal_source *source = walk->sources;
             source < walk->sources + walk->source_count; source++)
            if (source->remaining > 0 && (!newest || source->next_us > newest->next_us))
                newest = source;
        if (!newest)
            return false;
        bool is_read = refusal_log_read(newest->log, --newest->remaining, out);
        read_next_time(newest);
        walk->taken++;
        if (is_read)
            return true;
    }
    return false;
}

bool refusal_has_subject(const struct refusal *refusal, struct text subject)
{
    char stored[sizeof refusal->request.subject];
    REFUSAL_SET(stored, subject);
    return stored[0] && strcmp(stored, refusal->request.subject) == 0;
}

void refusals_sum(const struct admin *admin, struct refusal_counts *out)
{
    struct refusal_walk walk;
    refusal_walk_begin(&walk, admin);
    for (size_t i = 0; i < walk.source_count; i++)
        refusal_counts_merge(out, &walk.sources[i].log->counts);
}

void refusals_keep(struct admin *admin, const struct stream_table *stream_table)
{
    const struct refusal_log *ended = stream_table_refusals(stream_table);
    struct refusal_log *kept = admin->refusals;
    refusal_counts_merge(&kept->counts, &ended->counts);
    struct refusal *merged = ended->head > 0 ? malloc(REFUSALS_KEPT * sizeof *merged) : NULL;
    if (!merged)
        return;
    struct refusal_walk walk = {0};
    add_source(&walk, kept);
    add_source(&walk, ended);
    size_t count = 0;
    for (struct refusal refusal; refusal_walk_next(&walk, &refusal);)
        merged[count++] = refusal;
    kept->head = 0;
    while (count > 0)
        refusal_log_append(kept, &merged[--count]);
    free(merged);
}

void refusals_save(const struct admin *admin, struct buffer *out)
{
    const struct refusal_log *kept = admin->refusals;
    handover_put_struct(out, &kept->counts, sizeof kept->counts);
    uint64_t count = min_u64(kept->head, REFUSALS_KEPT);
    binary_put_u32(out, (uint32_t)count);
    for (uint64_t at = kept->head - count; at < kept->head; at++)
        handover_put_struct(out, &kept->entries[at % REFUSAL_RING_ENTRIES], sizeof *kept->entries);
}

void refusals_restore(struct admin *admin, struct binary_reader *in)
{
    struct refusal_log *kept = admin->refusals;
    handover_get_struct(in, &kept->counts, sizeof kept->counts);
    struct refusal refusal;
    for (uint32_t count = binary_get_u32(in); count > 0 && !in->failed; count--)
        if (handover_get_struct(in, &refusal, sizeof refusal))
            refusal_log_append(kept, &refusal);
}
