/* A filter with a subject or a topic walks one list of the lookup. Any other walks the slots. */
#include "worker/stream/end_matching.h"

#include "base/util/clock.h"
#include "worker/history/log_tail.h"
#include "worker/stream/lookup.h"
#include "worker/stream/send.h"

#include <stdlib.h>

/* The cost of sending a last batch, which takes a system call. */
#define FLUSH_WORK 16
/* Every command gets this much at once, even when the turn's work is used up. */
#define FIRST_SLICE_WORK 128
#define MAX_QUEUED_COMMANDS 65536
#define LOG_ENTRIES_PER_COMMAND 4096

struct end_command {
    struct list link;
    struct stream_filter filter;
    enum end_reason reason;
    struct completion completion;
    uint64_t received_ms, flush_until_ms;
    bool has_started;
    uint32_t position; /* in the lookup, or the next slot */
    uint64_t count;
    char texts[]; /* holds the filter's topic and subject while the command is queued */
};

static bool uses_lookup(const struct stream_filter *filter)
{
    return !filter->by_handle && (filter->topic.bytes || filter->subject.bytes);
}

static bool matches(struct worker *worker, const struct end_command *command, uint32_t slot)
{
    const struct stream_filter *filter = &command->filter;
    struct stream_snapshot snapshot;
    if (stream_table_opened_ms(worker->stream_table, slot) > command->received_ms ||
        (filter->by_handle && !stream_table_is_current(worker->stream_table, filter->handle)))
        return false;
    if (!filter->topic.bytes && !filter->subject.bytes)
        return true;
    return stream_table_snapshot(stream_table_writer_table(worker->stream_table), slot, &snapshot,
                                 &worker->streams->scratch) &&
           snapshot_matches(&snapshot, filter->topic, filter->subject);
}

/* Returns the work that it did. */
static size_t visit(struct worker *worker, struct end_command *command, uint32_t slot)
{
    struct stream *stream = stream_at(worker, slot);
    if (!stream || !matches(worker, command, slot))
        return 1;
    if (command->reason == REASON_LEAKED) {
        stream_abandon(worker, stream);
        command->count++;
        return 1;
    }
    bool flushes = !list_is_empty(&stream->queued) &&
                   stream_status(worker, stream).state == STATE_STREAMING &&
                   clock_monotonic_ms() < command->flush_until_ms;
    if (flushes)
        stream_final_flush(worker, stream);
    command->count += stream_raise(worker, stream, ON_END, command->reason);
    return flushes ? FLUSH_WORK : 1;
}

static bool next_slot(struct worker *worker, struct end_command *command, uint32_t *slot)
{
    if (uses_lookup(&command->filter))
        return stream_lookup_next(worker->streams->lookup, &command->position, slot);
    *slot = command->position++;
    return *slot < stream_table_high_water(stream_table_writer_table(worker->stream_table)) &&
           (!command->filter.by_handle || *slot == command->filter.handle.index);
}

static void start(struct worker *worker, struct end_command *command)
{
    const struct stream_filter *filter = &command->filter;
    command->has_started = true;
    if (uses_lookup(filter))
        command->position = stream_lookup_start(worker->streams->lookup, filter);
    else
        command->position = filter->by_handle ? filter->handle.index : 0;
}

/* Works until the turn's total reaches `work_limit`. Returns true if the command has finished. */
static bool run_slice(struct worker *worker, struct end_command *command, size_t work_limit)
{
    for (uint32_t slot; worker->streams->end_work < work_limit;) {
        if (!next_slot(worker, command, &slot))
            return true;
        worker->streams->end_work += visit(worker, command, slot);
    }
    return false;
}

/* Queues a copy of the command. The lookup tracks one position only, so the copy starts again when
 * it reaches the front of the queue. It then passes over the streams that it has already ended. */
static bool enqueue(struct worker *worker, const struct end_command *command)
{
    struct streams *streams = worker->streams;
    struct text topic = command->filter.topic, subject = command->filter.subject;
    struct end_command *copy = streams->end_command_count < MAX_QUEUED_COMMANDS
                                   ? malloc(sizeof *copy + topic.length + subject.length)
                                   : NULL;
    if (!copy)
        return false;
    *copy = *command;
    copy->filter.topic = text_copy(copy->texts, topic);
    copy->filter.subject = text_copy(copy->texts + topic.length, subject);
    copy->has_started = false;
    if (copy->reason == REASON_REVOKED) {
        copy->flush_until_ms = 0;
        stream_lookup_mark_subject(streams->lookup, subject, 1);
    }
    list_append(&streams->end_commands, &copy->link);
    streams->end_command_count++;
    return true;
}

static void dequeue(struct streams *streams, struct end_command *command)
{
    stream_lookup_track(streams->lookup, NULL);
    if (command->reason == REASON_REVOKED)
        stream_lookup_mark_subject(streams->lookup, command->filter.subject, -1);
    list_remove(&command->link);
    streams->end_command_count--;
    free(command);
}

void streams_end_matching(struct worker *worker, const struct stream_filter *filter,
                          enum end_reason reason, uint64_t sent_ms, struct completion completion)
{
    struct end_command command = {
        .filter = *filter,
        .reason = reason,
        .completion = completion,
        .received_ms = clock_monotonic_ms(),
        .flush_until_ms = sent_ms + COMMAND_STALE_MS,
    };
    if (reason != REASON_LEAKED && worker->streams->live > 0)
        log_tail_poll(worker->log_tail, LOG_ENTRIES_PER_COMMAND);
    start(worker, &command);
    size_t work_limit = max_u64(END_WORK_PER_TURN, worker->streams->end_work + FIRST_SLICE_WORK);
    if (!run_slice(worker, &command, work_limit)) {
        if (enqueue(worker, &command))
            return;
        /* A long turn is better than leaving the streams open. */
        run_slice(worker, &command, SIZE_MAX);
    }
    completion_call(completion, &(struct outcome){.count = command.count});
}

void streams_continue_ending(struct worker *worker)
{
    struct streams *streams = worker->streams;
    /* The queue has a share of its own, so that a flood of new commands cannot starve it. */
    streams->end_work = 0;
    list_for_each (link, &streams->end_commands) {
        struct end_command *command = container_of(link, struct end_command, link);
        if (!command->has_started) {
            start(worker, command);
            if (uses_lookup(&command->filter))
                stream_lookup_track(streams->lookup, &command->position);
        }
        if (!run_slice(worker, command, END_WORK_PER_TURN))
            break;
        struct completion completion = command->completion;
        struct outcome outcome = {.count = command->count};
        dequeue(streams, command);
        streams->end_work++;
        completion_call(completion, &outcome);
    }
    streams->end_work = 0;
}

void streams_release_all(struct worker *worker)
{
    struct streams *streams = worker->streams;
    list_for_each (link, &streams->end_commands)
        dequeue(streams, container_of(link, struct end_command, link));
    struct end_command command = {.reason = REASON_LEAKED, .received_ms = UINT64_MAX};
    run_slice(worker, &command, SIZE_MAX);
    while (!list_is_empty(&streams->ended))
        streams_reap(worker);
}
