/* Serves one admin connection: reads request lines, runs their commands and writes the replies.
 *
 * Every event on a connection leads to process(), which handles the lines that can be handled now,
 * flushes the output, and decides which events to wait for next. A completion only activates the
 * `wake` event, so process() never runs inside itself or inside a completion. */
#include "admin/socket/connection_internal.h"

#include "admin/commands/watch_poll.h"
#include "admin/context.h"
#include "base/os/loop.h"

#include <event2/event.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* In JSON, one byte of data may take six, as in \u0000. LINE_SLACK_BYTES is room for the other
 * fields. */
#define ESCAPED_BYTES_PER_BYTE 6
#define LINE_SLACK_BYTES (64u << 10)
#define KEPT_SCRATCH_BYTES (256u << 10)
#define HANG_UP_CHECK_MS 500

void admin_connection_free(struct admin_connection *connection)
{
    reply_queue_abandon(&connection->replies);
    command_cancel(&connection->running);
    watcher_free(connection->watcher);
    struct event *events[] = {connection->readable, connection->writable, connection->wake};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    close(connection->fd);
    buffer_free(&connection->input.bytes);
    buffer_free(&connection->output.lines);
    list_remove(&connection->node);
    connection->connections->count--;
    connection->connections->input_bytes -= connection->counted_input_bytes;
    connection->connections->output_bytes -= connection->counted_output_bytes;
    connection->connections->operator_only_count -= connection->is_operator_only;
    free(connection);
}

struct reply *admin_connection_begin_reply(struct admin_connection *connection, struct text ref,
                                           struct text topics)
{
    const struct admin_connections *connections = connection->connections;
    const struct command_origin origin = {
        .log = connections->admin->refusals,
        .method = "",
        .path = connections->is_publish_socket ? "admin.publish_socket" : "admin.socket",
        .topics = topics,
    };
    return reply_begin(&connection->replies, ref, &origin);
}

static size_t max_line_bytes(const struct config *config)
{
    return (config->limits.event_bytes + config->limits.selectors * NATIVE_TOPIC_MAX_BYTES) *
               ESCAPED_BYTES_PER_BYTE +
           LINE_SLACK_BYTES;
}

static bool begin_watching(struct admin_connection *connection, struct admin_request *request,
                           struct reply *reply)
{
    struct watcher *watcher = watcher_new(connection->connections->admin->watch, request,
                                          &connection->output, connection->wake);
    if (!watcher)
        return false;
    watcher_free(connection->watcher);
    connection->watcher = watcher;
    reply_succeed(reply, TEXT(""));
    return true;
}

static bool run_command(struct admin_connection *connection, const struct command_spec *command,
                        struct admin_request *request, struct reply *reply)
{
    if (strcmp(command->name, "watch") == 0)
        return begin_watching(connection, request, reply);
    return command_start(connection->connections->admin, command, request, reply,
                         &connection->running);
}

static void refuse_truncated_line(struct admin_connection *connection, struct text line)
{
    struct text ref = admin_request_ref_at_start((struct text){line.bytes, LINE_READER_KEPT_BYTES});
    if (!ref.bytes)
        ref = admin_request_ref_at_end(text_skip(line, line.length - LINE_READER_KEPT_BYTES));
    const struct config *config = connection->connections->admin->config;
    struct error error;
    if (connection->discard_cause == DISCARD_TIMED_OUT)
        error_set(&error, ERROR_UNAVAILABLE,
                  "this long request took too long to arrive; send it again without pausing");
    else if (connection->discard_cause == DISCARD_SOCKET_FULL)
        error_set(&error, ERROR_UNAVAILABLE,
                  "too many long requests are arriving at once; try again");
    else
        error_set(&error, ERROR_TOO_LARGE,
                  "the request is longer than %zu bytes; limits.event_bytes allows %zu of data",
                  max_line_bytes(config), (size_t)config->limits.event_bytes);
    struct reply *reply = admin_connection_begin_reply(connection, ref, TEXT_ABSENT);
    if (reply)
        reply_fail(reply, &error);
}

/* True if the master takes no such command for now, because of congestion or an upgrade. */
static bool must_wait(const struct admin *admin, const struct command_spec *command)
{
    if (!command->is_publishing)
        return admin->hold != HOLD_NOTHING;
    return admin->hold == HOLD_EVERYTHING || admin->master.is_congested(admin->master.context);
}

/* Parses one line and starts its command. Returns false if the command must wait; the line is then
 * parsed again later. */
static bool handle_line(struct admin_connection *connection, struct text line)
{
    struct json_scanner blank = json_scan_start(line);
    if (json_scan_is_at_end(&blank))
        return true;

    struct admin_connections *connections = connection->connections;
    struct error error;
    struct admin_request request;
    const struct command_spec *command =
        admin_request_parse(&request, line, &connections->scratch, &error)
            ? admin_request_command(&request, TEXT_ABSENT)
            : NULL;
    if (command && !command->is_publishing && connections->is_publish_socket) {
        error_set(&error, ERROR_FORBIDDEN,
                  "this socket takes only publish, finish and touch; send %s to the admin socket",
                  command->name);
        command = NULL;
    }
    if (command && !admin_request_check_fields(&request, command))
        command = NULL;
    if (command && command->is_publishing && !admin_connection_may_publish(connection)) {
        error_set(&error, ERROR_UNAVAILABLE,
                  "this socket has too many clients to take another publisher; close some, or "
                  "share one");
        command = NULL;
    }
    if (command) {
        connection->is_waiting_for_replies =
            !command->is_publishing && connection->replies.count > 0;
        connection->is_congested = must_wait(connections->admin, command);
        if (connection->is_waiting_for_replies || connection->is_congested)
            return false;
        connection->is_exclusive = !command->is_publishing;
        connection->last_command_was_upgrade =
            !command->is_publishing && strcmp(command->name, "upgrade") == 0;
    }
    struct reply *reply = admin_connection_begin_reply(connection, request.fields[FIELD_REF].raw,
                                                       request.fields[FIELD_TOPIC].raw);
    if (reply && (!command || !run_command(connection, command, &request, reply)))
        reply_fail(reply, &error);
    return true;
}

static bool can_handle_line(struct admin_connection *connection)
{
    if (connection->replies.count == 0)
        connection->is_exclusive = connection->is_waiting_for_replies = false;
    return !connection->is_exclusive && !connection->is_waiting_for_replies &&
           !connection->is_congested && !connection->is_yielding &&
           admin_connection_has_room_for_replies(connection);
}

/* Handles buffered lines. Returns true if none is left, and false if the next one must wait. */
static bool handle_lines(struct admin_connection *connection)
{
    size_t lines_left = admin_connections_lines_per_turn(connection->connections);
    for (struct line line; line_reader_peek(&connection->input, &line);
         line_reader_consume(&connection->input, line)) {
        connection->long_line_since_ms = 0;
        if (!can_handle_line(connection))
            return false;
        if (lines_left-- == 0) {
            admin_connection_yield(connection);
            return false;
        }
        if (line.is_truncated)
            refuse_truncated_line(connection, line.text);
        else if (!handle_line(connection, line.text))
            return false;
    }
    return true;
}

/* A watcher may close its sending side and keep reading. The socket is then permanently readable,
 * so a full close cannot be waited for and has to be polled for on a timer. */
static bool is_still_watching(struct admin_connection *connection)
{
    struct pollfd probe = {.fd = connection->fd};
    return connection->watcher && !connection->output.is_broken && poll(&probe, 1, 0) <= 0 &&
           loop_set_timer(connection->wake, HANG_UP_CHECK_MS);
}

static bool set_event_enabled(struct event *event, bool is_enabled)
{
    return (is_enabled ? event_add(event, NULL) : event_del(event)) == 0;
}

/* Sends what the socket takes, and notes since when the client has been holding memory. */
static void flush_and_track(struct admin_connection *connection, bool needs_input)
{
    size_t backlog = output_buffer_backlog(&connection->output);
    output_buffer_flush(&connection->output, connection->fd);
    size_t unsent = output_buffer_backlog(&connection->output);
    if (unsent == 0)
        connection->unread_since_ms = 0;
    else if (unsent < backlog || connection->unread_since_ms == 0)
        connection->unread_since_ms = clock_monotonic_ms();
    if (needs_input && connection->long_line_since_ms == 0 && !connection->input.is_truncated &&
        connection->input.searched > SMALL_BYTES)
        connection->long_line_since_ms = clock_monotonic_ms();
    admin_connection_count_memory(connection);
}

static void process(struct admin_connection *connection)
{
    struct admin_connections *connections = connection->connections;
    bool needs_input = handle_lines(connection);
    if (connections->scratch.capacity > KEPT_SCRATCH_BYTES)
        buffer_free(&connections->scratch);
    flush_and_track(connection, needs_input);
    bool has_output = output_buffer_backlog(&connection->output) > 0;
    bool is_finished =
        needs_input && connection->input.has_ended && connection->replies.count == 0 && !has_output;
    /* The flush may have made room for more replies. Waiting for the socket to be writable then
     * calls this function again on the next turn of the loop. */
    bool can_continue = !needs_input && can_handle_line(connection);
    if ((is_finished && !is_still_watching(connection)) ||
        !set_event_enabled(connection->readable, needs_input && !connection->input.has_ended) ||
        !set_event_enabled(connection->writable, has_output || can_continue))
        admin_connection_free(connection);
}

static void on_wake(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    process(context);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct admin_connection *connection = context;
    if (connection->is_operator_only)
        connection->last_read_ms = clock_monotonic_ms();
    if (!connection->input.is_truncated)
        connection->discard_cause = admin_connections_are_over_input_budget(connection->connections)
                                        ? DISCARD_SOCKET_FULL
                                        : DISCARD_TOO_LONG;
    line_reader_read(&connection->input, fd,
                     connection->discard_cause == DISCARD_SOCKET_FULL
                         ? SMALL_BYTES
                         : max_line_bytes(connection->connections->admin->config));
    if (connection->input.is_truncated)
        connection->long_line_since_ms = 0;
    process(connection);
}

struct admin_connection *admin_connection_new(struct admin_connections *connections, int fd)
{
    struct admin_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        close(fd);
        return NULL;
    }
    struct event_base *base = connections->admin->base;
    connection->connections = connections;
    connection->fd = fd;
    connection->last_read_ms = clock_monotonic_ms();
    connection->readable = event_new(base, fd, EV_READ | EV_PERSIST, on_readable, connection);
    connection->writable = event_new(base, fd, EV_WRITE | EV_PERSIST, on_wake, connection);
    connection->wake = evtimer_new(base, on_wake, connection);
    reply_queue_init(&connection->replies, &connection->output, connection->wake);
    list_append(&connections->all, &connection->node);
    connections->count++;
    if (connection->readable && connection->writable && connection->wake &&
        set_event_enabled(connection->readable, true))
        return connection;
    admin_connection_free(connection);
    return NULL;
}
