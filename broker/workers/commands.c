/* A tracked command records which worker slots have not answered yet. One timer covers the oldest
 * command. When it expires, the master answers for each silent worker by counting the matching
 * streams in that worker's stream table, a bounded number in each turn of the loop. */
#include "broker/workers/commands.h"

#include "base/os/loop.h"
#include "base/util/clock.h"
#include "base/util/hash_table.h"
#include "base/util/list.h"
#include "broker/workers/revocation_sender.h"

#include <event2/event.h>
#include <stdlib.h>

#define MAX_PENDING_COMMANDS 65536
#define STREAMS_PER_TURN 4096
/* Checking a stream copies its selectors, which can be a megabyte long. */
#define TEXT_BYTES_PER_TURN (4u << 20)
/* This bit is set in the request number of a CONFIG. An answer that says "not applied" is then
 * recognised even if it arrives after the command has timed out. */
#define CONFIG_FLAG (UINT64_C(1) << 63)

struct command {
    struct list link;
    struct hash_node node; /* its hash is the request number */
    struct completion completion;
    uint64_t sent_ms;
    uint64_t count;
    bool awaited[MAX_WORKER_SLOTS]; /* by worker slot */
    size_t awaited_count;

    enum end_reason reason; /* REASON_NONE for a configuration */
    struct stream_filter filter;
    struct {
        size_t slot;
        uint32_t index;
        uint64_t count;
    } scan;       /* progress through a silent worker's stream table */
    char texts[]; /* holds the filter's topic and subject */
};

struct worker_commands {
    const struct worker_list *workers;
    struct list pending; /* oldest first */
    struct hash_table by_request;
    struct event *overdue;
    struct revocation_sender *revocation_sender;
    uint64_t last_request;
    struct buffer scratch;
};

static void complete(struct worker_commands *commands, struct command *command)
{
    struct completion completion = command->completion;
    struct outcome outcome = {.count = command->count};
    list_remove(&command->link);
    hash_table_remove(&commands->by_request, &command->node);
    free(command);
    completion_call(completion, &outcome);
}

static void record_answer(struct worker_commands *commands, struct command *command, size_t slot,
                          uint64_t count)
{
    if (!command->awaited[slot])
        return;
    command->awaited[slot] = false;
    command->count += count;
    if (--command->awaited_count == 0)
        complete(commands, command);
}

static void schedule(struct worker_commands *commands)
{
    if (list_is_empty(&commands->pending))
        return;
    const struct command *oldest = container_of(commands->pending.next, struct command, link);
    if (!loop_set_timer(commands->overdue,
                        clock_since(oldest->sent_ms + MESSAGE_TIMEOUT_MS, clock_monotonic_ms())))
        logging_error("cannot set a deadline for the workers' answers: out of memory");
}

static bool is_ended_by(const struct command *command, const struct stream_snapshot *stream)
{
    const struct stream_filter *filter = &command->filter;
    /* The worker may have ended the stream already, with its answer still queued behind
     * publishes. */
    bool already_ended =
        stream->status.reason == command->reason &&
        stream->state_history[stream->state_history_length - 1].at_ms >= command->sent_ms;
    return (stream->status.reason == REASON_NONE || already_ended) &&
           (!filter->by_handle || stream->handle.generation == filter->handle.generation) &&
           snapshot_matches(stream, filter->topic, filter->subject);
}

static bool ends_stream_at(struct worker_commands *commands, const struct command *command,
                           const struct stream_table *stream_table, uint32_t index)
{
    struct stream_snapshot stream;
    return stream_table_snapshot(stream_table, index, &stream, &commands->scratch) &&
           is_ended_by(command, &stream);
}

/* Counts the matching streams of the first worker that has not answered, and records that as its
 * answer. A large stream table takes several calls. */
static void answer_from_stream_table(struct worker_commands *commands, struct command *command)
{
    while (!command->awaited[command->scan.slot]) {
        command->scan.slot++;
        command->scan.index = 0;
        command->scan.count = 0;
    }
    const struct stream_table *stream_table =
        commands->workers->in_slot[command->scan.slot]->stream_table;
    if (command->filter.by_handle) {
        command->scan.count =
            ends_stream_at(commands, command, stream_table, command->filter.handle.index);
    } else if (command->reason != REASON_NONE) {
        uint32_t end = stream_table_high_water(stream_table);
        uint32_t stop = (uint32_t)min_u64(end, (uint64_t)command->scan.index + STREAMS_PER_TURN);
        for (size_t bytes = 0; command->scan.index < stop && bytes < TEXT_BYTES_PER_TURN;
             bytes += commands->scratch.length)
            command->scan.count +=
                ends_stream_at(commands, command, stream_table, command->scan.index++);
        if (command->scan.index < end)
            return;
    }
    record_answer(commands, command, command->scan.slot, command->scan.count);
}

static void on_overdue(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct worker_commands *commands = context;
    if (list_is_empty(&commands->pending))
        return;
    struct command *oldest = container_of(commands->pending.next, struct command, link);
    if (clock_monotonic_ms() >= oldest->sent_ms + MESSAGE_TIMEOUT_MS)
        answer_from_stream_table(commands, oldest);
    schedule(commands);
}

/* Returns NULL if there is no completion to call, or no room to track the command. */
static struct command *track_command(struct worker_commands *commands, uint64_t request,
                                     const struct stream_filter *filter,
                                     struct completion completion)
{
    if (!completion.done || commands->by_request.count >= MAX_PENDING_COMMANDS)
        return NULL;
    struct command *command =
        malloc(sizeof *command + filter->topic.length + filter->subject.length);
    if (!command)
        return NULL;
    *command = (struct command){
        .completion = completion, .sent_ms = clock_monotonic_ms(), .filter = *filter};
    command->filter.topic = text_copy(command->texts, filter->topic);
    command->filter.subject = text_copy(command->texts + filter->topic.length, filter->subject);
    if (!hash_table_insert(&commands->by_request, &command->node, request)) {
        free(command);
        return NULL;
    }
    list_append(&commands->pending, &command->link);
    return command;
}

static void await_worker(struct command *command, size_t slot)
{
    if (!command)
        return;
    command->awaited[slot] = true;
    command->awaited_count++;
}

static void await_answers(struct worker_commands *commands, struct command *command,
                          struct completion completion)
{
    static const struct error no_room = {
        ERROR_OUTCOME_UNKNOWN, "the workers have been told, but there is no room to await them"};
    if (command && command->awaited_count == 0)
        complete(commands, command);
    else if (command)
        schedule(commands);
    else
        completion_fail(completion, &no_room);
}

void worker_commands_end_streams(struct worker_commands *commands, uint64_t serial,
                                 const struct stream_filter *filter, enum end_reason reason,
                                 struct completion completion)
{
    uint64_t request = ++commands->last_request;
    struct command *command = track_command(commands, request, filter, completion);
    if (command)
        command->reason = reason;
    struct message_end message = {command ? request : 0, *filter, reason, clock_monotonic_ms()};
    for (size_t slot = 0; slot < commands->workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(commands->workers, slot);
        if (!worker || (filter->by_handle && worker->serial != serial))
            continue;
        message_send_end(worker->channel, &message);
        await_worker(command, slot);
    }
    await_answers(commands, command, completion);
}

void worker_commands_revoke(struct worker_commands *commands, const struct revocation *revocation,
                            struct completion completion)
{
    struct message_revoke message = {++commands->last_request, *revocation, clock_monotonic_ms()};
    struct command *command =
        track_command(commands, message.request,
                      &(struct stream_filter){.subject = revocation->subject}, completion);
    if (command)
        command->reason = REASON_REVOKED;
    /* A revocation that needs an answer goes ahead of whatever the sender has yet to send. */
    for (size_t slot = 0; command && slot < commands->workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(commands->workers, slot);
        if (!worker)
            continue;
        message_send_revoke(worker->channel, &message);
        await_worker(command, slot);
    }
    revocation_sender_run(commands->revocation_sender);
    await_answers(commands, command, completion);
}

void worker_commands_send_revocations(struct worker_commands *commands, size_t slot,
                                      struct revocations *revocations)
{
    revocation_sender_add_worker(commands->revocation_sender, slot, revocations);
}

void worker_commands_configure(struct worker_commands *commands, struct text bundle,
                               struct completion completion)
{
    struct message_config message = {++commands->last_request | CONFIG_FLAG, bundle};
    struct command *command =
        track_command(commands, message.request, &(struct stream_filter){0}, completion);
    for (size_t slot = 0; slot < commands->workers->slot_count; slot++) {
        const struct worker_process *worker = worker_list_connected(commands->workers, slot);
        if (!worker)
            continue;
        message_send_config(worker->channel, &message);
        await_worker(command, slot);
    }
    await_answers(commands, command, completion);
}

/* An old worker's version may not know a key that the configuration now uses. It must not go on
 * with the old keys and limits, so it sends its clients to the new workers. */
static void replace_outdated_worker(struct worker_process *worker)
{
    if (!worker->is_old) {
        worker_process_kill(worker, "could not apply the new configuration");
        return;
    }
    logging_warning("old worker %d cannot apply the new configuration; its streams move now",
                    worker->pid);
    message_send_empty(worker->channel, MESSAGE_DRAIN);
}

void worker_commands_retire(struct worker_commands *commands, struct worker_process *worker,
                            struct text bundle)
{
    message_send_empty(worker->channel, MESSAGE_RETIRE);
    message_send_config(worker->channel,
                        &(struct message_config){++commands->last_request | CONFIG_FLAG, bundle});
}

bool worker_commands_handle_done(struct worker_commands *commands, struct worker_process *worker,
                                 struct text body)
{
    struct message_done message;
    if (!message_decode_done(body, &message))
        return false;
    if ((message.request & CONFIG_FLAG) && message.count != 1)
        replace_outdated_worker(worker);
    struct hash_node *node = hash_table_first(&commands->by_request, message.request);
    if (node)
        record_answer(commands, container_of(node, struct command, node), worker->slot,
                      message.count);
    return true;
}

void worker_commands_stop_awaiting(struct worker_commands *commands, size_t slot)
{
    list_for_each (link, &commands->pending)
        record_answer(commands, container_of(link, struct command, link), slot, 0);
}

struct worker_commands *worker_commands_new(struct event_base *base,
                                            const struct worker_list *workers)
{
    struct worker_commands *commands = malloc(sizeof *commands);
    if (!commands)
        return NULL;
    *commands = (struct worker_commands){
        .workers = workers,
        /* An old worker may still answer a request of the previous master. */
        .last_request = clock_monotonic_us(),
        .overdue = evtimer_new(base, on_overdue, commands),
        .revocation_sender = revocation_sender_new(base, workers)};
    list_init(&commands->pending);
    if (!commands->overdue || !commands->revocation_sender) {
        worker_commands_free(commands);
        return NULL;
    }
    return commands;
}

void worker_commands_free(struct worker_commands *commands)
{
    if (!commands)
        return;
    for (struct list *link; (link = list_take(&commands->pending));)
        complete(commands, container_of(link, struct command, link));
    hash_table_free(&commands->by_request, NULL);
    if (commands->overdue)
        event_free(commands->overdue);
    revocation_sender_free(commands->revocation_sender);
    buffer_free(&commands->scratch);
    free(commands);
}
