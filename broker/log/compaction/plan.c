/* Chooses the segments to compact, and schedules the erasure of deleted data. */
#include "broker/log/compaction/plan.h"

/* The time between a deletion and the start of its pass is measured in ticks, which may be late by
 * this much in all. */
#define TICK_ALLOWANCE_MS 500
/* A list may have this many segments more than twice what its bytes need. */
#define SPARE_SEGMENTS 16
/* However small the segments, one compaction may read this much. */
#define LEAST_READ_LIMIT (UINT64_C(64) << 20)

/* A deleted topic's events may have been evicted or trimmed before, and still be in a file. So a
 * pass rewrites every older segment with any garbage, not only those that the deletion changed. */
static void mark_for_erasing(struct log_writer *writer, uint64_t through)
{
    for (size_t i = 0; i < LOG_DELETION_LIST; i++) {
        const struct segment_list *list = &writer->lists[i];
        for (size_t j = 0; j < list->committed_count; j++) {
            struct segment *segment = list->segments[j];
            if (segment->usage.has_garbage && segment->shared->file.first < through)
                segment->needs_erasing = true;
        }
    }
}

static bool any_needs_erasing(const struct log_writer *writer)
{
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        for (size_t j = 0; j < writer->lists[i].committed_count; j++)
            if (writer->lists[i].segments[j]->needs_erasing)
                return true;
    return false;
}

static bool is_pass_due(const struct erasure *erasure, const struct log_writer *writer,
                        uint64_t now_ms)
{
    const struct segment_list *deletions = &writer->lists[LOG_DELETION_LIST];
    /* Deletions cannot be evicted before their pass. */
    return !erasure->has_run || deletions->live_bytes > deletions->state.max_bytes ||
           now_ms + TICK_ALLOWANCE_MS >=
               erasure->waiting_since_ms + writer->config->history.erase_within_ms / 2;
}

void erasure_update(struct erasure *erasure, struct log_writer *writer, uint64_t now_ms)
{
    const struct log_observer *observer = &writer->observer;
    uint64_t last_deletion = writer->lists[LOG_DELETION_LIST].state.last;
    if (!erasure->waiting_since_ms &&
        last_deletion > max_u64(erasure->through, writer->erased_through))
        erasure->waiting_since_ms = now_ms;
    if (!erasure->through && erasure->waiting_since_ms && is_pass_due(erasure, writer, now_ms))
        *erasure =
            (struct erasure){.through = last_deletion, .since_ms = erasure->waiting_since_ms};
    erasure->has_run = true;

    if (erasure->through && !erasure->has_marked &&
        (!observer->released_through ||
         observer->released_through(observer->context) >= erasure->through)) {
        mark_for_erasing(writer, erasure->through);
        erasure->has_marked = true;
    }
    if (erasure->has_marked && !any_needs_erasing(writer)) {
        writer->erased_through = erasure->through;
        writer->eviction_due_us = 0;
        erasure->through = 0;
        erasure->has_marked = false;
    }
}

bool erasure_is_overdue(const struct erasure *erasure, const struct log_writer *writer,
                        uint64_t now_ms)
{
    return erasure->through &&
           now_ms > erasure->since_ms + writer->config->history.erase_within_ms + TICK_ALLOWANCE_MS;
}

/* About how much a copy of the segment would write. */
static uint64_t needed_bytes(const struct segment *segment)
{
    return min_u64(segment->shared->length,
                   LOG_FILE_HEADER_BYTES + segment->usage.live_bytes + segment->usage.fixed_bytes);
}

static uint64_t garbage_bytes(const struct segment *segment)
{
    return segment->shared->length - needed_bytes(segment);
}

static bool is_wasteful(const struct segment *segment)
{
    return garbage_bytes(segment) > 0 && garbage_bytes(segment) >= segment->shared->length / 3;
}

/* True if nothing more can be appended to the segment. */
static bool is_sealed(const struct segment_list *list, size_t index)
{
    const struct segment *segment = list->segments[index];
    return segment->written == segment->shared->length &&
           (index + 1 < list->committed_count || segment->shared->file.generation > 0 ||
            (list->needs_new_segment && list->count == list->committed_count));
}

static bool choose_urgent(struct segment_list *list, struct plan *out)
{
    for (size_t i = 0; i < list->committed_count; i++) {
        const struct segment *segment = list->segments[i];
        bool must_copy = segment->needs_repair || segment->needs_erasing;
        if (must_copy && i + 1 == list->count)
            list->needs_new_segment = true;
        if (segment->needs_check || (must_copy && is_sealed(list, i))) {
            *out = (struct plan){list, i, 1, .only_checks = segment->needs_check};
            return true;
        }
    }
    return false;
}

static bool choose_wasteful(struct segment_list *list, struct plan *out)
{
    uint64_t most_garbage = 0;
    for (size_t i = 0; i < list->committed_count; i++) {
        const struct segment *segment = list->segments[i];
        bool is_pressing = list->file_bytes > list->state.max_bytes ||
                           (segment->usage.has_kept && segment->shared->last <= list->swept);
        if (is_pressing && is_wasteful(segment) && garbage_bytes(segment) > most_garbage &&
            is_sealed(list, i)) {
            most_garbage = garbage_bytes(segment);
            *out = (struct plan){.list = list, .index = i, .count = 1};
        }
    }
    return most_garbage > 0;
}

static bool choose_small_pair(struct segment_list *list, struct plan *out)
{
    uint64_t target = max_u64(segment_target_bytes(list), 1);
    if (list->committed_count <= 2 * (list->file_bytes / target) + SPARE_SEGMENTS)
        return false;
    uint64_t least = target + 1;
    for (size_t i = 0; i + 1 < list->committed_count; i++) {
        uint64_t bytes = list->segments[i]->shared->length + list->segments[i + 1]->shared->length;
        if (bytes < least && is_sealed(list, i + 1)) {
            least = bytes;
            *out = (struct plan){.list = list, .index = i, .count = 2};
        }
    }
    return least <= target;
}

static bool can_add(const struct plan *plan, size_t index)
{
    const struct segment_list *list = plan->list;
    const struct segment *added = list->segments[index];
    uint64_t target = segment_target_bytes(list);
    if (plan->count == SEGMENTS_PER_REPLACEMENT || !is_sealed(list, index) ||
        added->unreadable_since_ms ||
        !(added->needs_erasing || is_wasteful(added) || added->shared->length < target / 4))
        return false;
    uint64_t read_bytes = added->shared->length;
    uint64_t written_bytes = needed_bytes(added);
    for (size_t i = plan->index; i < plan->index + plan->count; i++) {
        read_bytes += list->segments[i]->shared->length;
        written_bytes += needed_bytes(list->segments[i]);
    }
    return written_bytes <= target && read_bytes <= max_u64(2 * target, LEAST_READ_LIMIT);
}

/* Adds the neighbours that are small or would be copied soon, as long as one segment can hold the
 * result. */
static void add_neighbours(struct plan *plan)
{
    while (plan->index + plan->count < plan->list->committed_count &&
           can_add(plan, plan->index + plan->count))
        plan->count++;
    while (plan->index > 0 && can_add(plan, plan->index - 1)) {
        plan->index--;
        plan->count++;
    }
}

bool plan_choose(struct log_writer *writer, struct plan *out)
{
    static bool (*const reasons[])(struct segment_list *, struct plan *) = {
        choose_urgent, choose_wasteful, choose_small_pair};
    /* The lists take turns, so that a busy one cannot starve the others. */
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        for (size_t turn = 1; turn <= LOG_SEGMENT_LISTS; turn++) {
            size_t index = (writer->last_compacted_list + turn) % LOG_SEGMENT_LISTS;
            if (writer->lists[index].count == 0 || !reasons[i](&writer->lists[index], out))
                continue;
            writer->last_compacted_list = index;
            if (!out->only_checks)
                add_neighbours(out);
            return true;
        }
    }
    return false;
}

bool plan_is_overfull(const struct log_writer *writer)
{
    for (uint32_t used = writer->shared->lists_used; used; used &= used - 1) {
        const struct segment_list *list = &writer->lists[__builtin_ctz(used)];
        /* The limit is 13/8 of the budget. What is left below twice the budget is for the new file,
         * the next batch and files that await removal. */
        uint64_t limit = max_u64(list->state.max_bytes, list->live_bytes) / 8 * 13;
        if (list->file_bytes > limit)
            return true;
    }
    return false;
}
