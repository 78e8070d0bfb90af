/* Takes a compaction through its steps, and applies its results to the writer's state. The writer
 * goes on evicting and releasing records of the old segments meanwhile, but does not remove them.
 */
#include "broker/log/compaction/compaction.h"

#include "base/os/degradation.h"
#include "base/os/logging.h"
#include "broker/log/compaction/copy.h"

#include <errno.h>
#include <stdlib.h>

struct compaction {
    struct log_writer *writer;
    struct segment_list *list;
    struct segment *sources[SEGMENTS_PER_REPLACEMENT];
    bool was_marked[SEGMENTS_PER_REPLACEMENT]; /* each source's needs_erasing, at the start */
    uint64_t live_bytes_at_start;
    uint64_t points_before; /* how many had begun when the copy was complete */
    enum compaction_step step;
    bool only_checks;
    int errnum;
    struct log_observer observer;
    struct segment_copy copy;
};

static void add_source(struct compaction *compaction, struct segment *segment)
{
    struct segment_copy *copy = &compaction->copy;
    const struct log_segment *shared = segment->shared;
    compaction->sources[copy->source_count] = segment;
    compaction->was_marked[copy->source_count] = segment->needs_erasing;
    copy->sources[copy->source_count++] = (struct copy_source){
        .file = shared->file,
        .secret = shared->secret,
        .length = shared->length,
        .last = shared->last,
        .has_kept = segment->usage.has_kept,
        .may_drop_unreadable = segment_stays_unreadable(segment),
    };
    if (shared->file.generation >= copy->file.generation)
        copy->file.generation = shared->file.generation + 1;
    copy->file.last = max_u64(shared->last, shared->file.first);
    copy->expected_bytes += segment->usage.live_bytes + segment->usage.fixed_bytes;
    compaction->live_bytes_at_start += segment->usage.live_bytes;
    segment->is_being_copied = true;
    segment->has_new_garbage = false;
}

struct compaction *compaction_new(struct log_writer *writer, const struct plan *plan)
{
    struct compaction *compaction = calloc(1, sizeof *compaction);
    if (!compaction)
        return NULL;
    struct segment_list *list = plan->list;
    compaction->writer = writer;
    compaction->list = list;
    compaction->only_checks = plan->only_checks;
    compaction->step = plan->only_checks ? COMPACTION_CHECK : COMPACTION_COPY;
    compaction->observer = writer->observer;

    struct segment_copy *copy = &compaction->copy;
    copy->folder = writer->folder;
    copy->secret = writer->secret;
    copy->swept = list->swept;
    copy->evicted_through = list->shared->evicted_through;
    copy->observer = &compaction->observer;
    copy->file = list->segments[plan->index]->shared->file;
    for (size_t i = 0; i < plan->count; i++)
        add_source(compaction, list->segments[plan->index + i]);
    copy->expected_bytes = max_u64(copy->expected_bytes, segment_target_bytes(list));
    return compaction;
}

void compaction_free(struct compaction *compaction)
{
    if (!compaction)
        return;
    struct log_writer *writer = compaction->writer;
    bool has_replaced = compaction->step == COMPACTION_DONE && !compaction->only_checks;
    for (size_t i = 0; !has_replaced && i < compaction->copy.source_count; i++)
        compaction->sources[i]->is_being_copied = false;
    log_retire_segments(writer, compaction->list);
    buffer_free(&compaction->copy.lost_ranges);
    free(compaction);
}

enum compaction_step compaction_step(const struct compaction *compaction)
{
    return compaction->step;
}

int compaction_error(const struct compaction *compaction)
{
    return compaction->errnum;
}

void compaction_cancel(struct compaction *compaction)
{
    compaction->copy.is_cancelled = true;
}

void compaction_discard(struct compaction *compaction)
{
    segment_copy_remove(&compaction->copy);
}

void compaction_work(struct compaction *compaction)
{
    if (compaction->step == COMPACTION_CHECK)
        compaction->errnum = segment_copy_check(&compaction->copy);
    else if (compaction->step == COMPACTION_COPY)
        compaction->errnum = segment_copy_write(&compaction->copy);
    else if (compaction->step == COMPACTION_RENAME)
        compaction->errnum = segment_copy_rename(&compaction->copy);
    else if (compaction->step == COMPACTION_UNDO)
        segment_copy_remove(&compaction->copy);
}

static void note_damage(struct compaction *compaction)
{
    for (size_t i = 0; i < compaction->copy.source_count; i++) {
        const struct copy_source *source = &compaction->copy.sources[i];
        struct segment *segment = compaction->sources[i];
        if (compaction->only_checks && !compaction->errnum)
            segment->needs_check = false;
        if (!source->is_damaged && !compaction->errnum)
            segment->unreadable_since_ms = 0;
        if (!source->is_damaged)
            continue;
        degradation_report(DEGRADED_HISTORY_DAMAGED,
                           "%s has unreadable records (%s); subscribers that cross them get a gap",
                           segment_name(segment).text,
                           source->read_error ? strerror(source->read_error) : "bad checksum");
        segment->shared->is_damaged = segment->needs_repair = true;
        if (source->read_error)
            segment_note_read_error(segment);
    }
}

static void add_lost_ranges(struct compaction *compaction)
{
    const struct buffer *lost = &compaction->copy.lost_ranges;
    const struct log_lost_range *ranges = (const void *)lost->bytes;
    for (size_t i = 0; i < lost->length / sizeof *ranges; i++)
        log_shared_add_lost_range(compaction->writer->shared, ranges[i]);
}

static void inherit_usage(const struct compaction *compaction, struct segment *segment)
{
    const struct segment_copy *copy = &compaction->copy;
    struct segment_usage *usage = &segment->usage;
    for (size_t i = 0; i < copy->source_count; i++) {
        const struct segment *source = compaction->sources[i];
        usage->live_bytes += source->usage.live_bytes;
        usage->live_events += source->usage.live_events;
        usage->has_kept = usage->has_kept || (source->usage.has_kept && copy->record_bytes > 0);
        usage->has_garbage = usage->has_garbage || source->has_new_garbage;
        /* The copy may have passed a record before its deletion was applied. */
        segment->needs_erasing =
            segment->needs_erasing || (source->needs_erasing && !compaction->was_marked[i]);
    }
    usage->live_bytes = min_u64(usage->live_bytes, copy->record_bytes);
    usage->live_events = min_u64(usage->live_events, copy->events);
    usage->fixed_bytes = copy->length - LOG_FILE_HEADER_BYTES -
                         min_u64(compaction->live_bytes_at_start, copy->record_bytes);
    segment->needs_erasing = segment->needs_erasing && usage->has_garbage;
}

static int install(struct compaction *compaction)
{
    struct log_writer *writer = compaction->writer;
    struct segment_list *list = compaction->list;
    const struct segment_copy *copy = &compaction->copy;
    struct segment *segment = segment_new(&writer->pool, copy->file, copy->secret);
    if (!segment)
        return ENOSPC;
    uint32_t count = copy->offsets.count;
    memcpy(segment->offsets->offsets, copy->offsets.offsets, count * sizeof(uint32_t));
    memcpy(segment->offsets->positions, copy->offsets.positions, count * sizeof(uint64_t));
    segment->offsets->count = count;
    segment->shared->length = segment->capacity = copy->length;
    segment->written = segment->saved_length = copy->length;
    inherit_usage(compaction, segment);

    for (size_t i = 0; i < copy->source_count; i++) {
        if (compaction->sources[i]->needs_repair)
            logging_info("history: copied the readable records of %s to %s",
                         segment_name(compaction->sources[i]).text, segment_name(segment).text);
        segment_append_names(compaction->sources[i], &writer->files_to_delete);
    }
    struct recent_records *recent = &writer->shared->recent;
    recent->dropped_through = max_u64(recent->dropped_through, copy->file.last);
    segment_list_replace(list, &writer->pool,
                         segment_list_count_through(list, copy->file.first) - 1, copy->source_count,
                         segment);
    writer->eviction_due_us = 0;
    return 0;
}

static enum compaction_step await_point(struct compaction *compaction)
{
    struct log_writer *writer = compaction->writer;
    if (writer->last_point_saved > compaction->points_before)
        return COMPACTION_RENAME;
    /* Waiting for another try would hold up eviction, whose space a full disk needs. */
    if (writer->last_point_finished > compaction->points_before || compaction->copy.is_cancelled) {
        compaction->errnum = compaction->copy.is_cancelled ? ETIMEDOUT : EIO;
        return COMPACTION_UNDO;
    }
    if (writer->points_begun > compaction->points_before)
        return COMPACTION_POINT;
    return log_request_point(writer) ? COMPACTION_POINT : COMPACTION_RENAME;
}

static enum compaction_step next_step(struct compaction *compaction)
{
    if (compaction->step <= COMPACTION_COPY)
        note_damage(compaction);
    if (compaction->errnum)
        return compaction->only_checks || compaction->step >= COMPACTION_UNDO ? COMPACTION_FAILED
                                                                              : COMPACTION_UNDO;
    switch (compaction->step) {
    case COMPACTION_COPY:
        add_lost_ranges(compaction);
        compaction->points_before = compaction->writer->points_begun;
        return await_point(compaction);
    case COMPACTION_POINT:
        return await_point(compaction);
    case COMPACTION_RENAME:
        compaction->errnum = install(compaction);
        return compaction->errnum ? COMPACTION_UNDO : COMPACTION_DONE;
    default:
        return COMPACTION_DONE;
    }
}

void compaction_advance(struct compaction *compaction)
{
    compaction->step = next_step(compaction);
}
