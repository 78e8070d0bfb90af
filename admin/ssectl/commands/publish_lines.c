/* ssectl publish --lines: publishes each line of standard input as an event.
 *
 * Requests are pipelined: a line is sent as soon as it is complete, without waiting for earlier
 * replies. The broker replies in order, so a ring of line numbers matches each reply to its line.
 * No line is lost silently: either the broker acknowledges it, or an error message covers its
 * number. */
#include "admin/ssectl/commands/publish.h"

#include "base/config/config.h"
#include "base/os/file.h"
#include "base/util/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_IN_FLIGHT 1024
#define MAX_QUEUED_BYTES (1u << 20)

struct pipeline {
    struct connection *connection;
    const struct invocation *invocation;
    struct buffer prefix; /* the JSON that every request starts with */

    struct lines input;
    bool input_ended;
    bool overlong;       /* the current line is too long, and its start has been dropped */
    bool stopped;        /* a failure occurred that would affect later lines too */
    uint64_t line_count; /* lines taken from the input so far */

    uint64_t in_flight[MAX_IN_FLIGHT]; /* a ring of the line numbers that await a reply */
    uint64_t sent, answered, published, failed;
    /* The range of lines that were refused after `stopped` was set and are not reported yet.
     * `repeat_first` is 0 if there are none. */
    uint64_t repeat_first, repeat_last;
};

static void skip_line(struct pipeline *pipeline, const char *fault)
{
    complain("line %" PRIu64 ": not published: %s", pipeline->line_count, fault);
    pipeline->failed++;
}

static void send_line(struct pipeline *pipeline, struct text line)
{
    if (++pipeline->line_count == 1) {
        if (file_is_utf16(line) || text_starts_with(line, TEXT("\xff\xfe"))) {
            skip_line(pipeline, "the input is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8");
            pipeline->stopped = true;
            return;
        }
        line = file_without_mark(line);
    }
    if (pipeline->overlong || !text_is_utf8(line)) {
        skip_line(pipeline,
                  pipeline->overlong ? "it is too large for an event" : "it is not UTF-8");
        pipeline->overlong = false;
        return;
    }

    struct buffer *out = &pipeline->connection->output;
    buffer_append_text(out, buffer_text(&pipeline->prefix));
    const char *key = invocation_value(pipeline->invocation, "key");
    if (key) {
        struct buffer numbered = {0};
        buffer_printf(&numbered, "%s:%" PRIu64, key, pipeline->line_count);
        call_add_text(out, "key", buffer_text(&numbered));
        out->failed |= numbered.failed;
        buffer_free(&numbered);
    }
    call_add_text(out, "data", line);
    call_end(out);
    pipeline->in_flight[pipeline->sent++ % MAX_IN_FLIGHT] = pipeline->line_count;
}

/* Queues lines until the pipeline is full. Returns true if it needs more input. */
static bool send_lines(struct pipeline *pipeline)
{
    while (!pipeline->stopped && pipeline->sent - pipeline->answered < MAX_IN_FLIGHT &&
           pipeline->connection->output.length < MAX_QUEUED_BYTES) {
        struct text line;
        size_t waiting = lines_waiting(&pipeline->input);
        if (lines_take(&pipeline->input, &line)) {
            send_line(pipeline, line);
        } else if (pipeline->input_ended && (waiting > 0 || pipeline->overlong)) {
            send_line(pipeline, lines_take_bytes(&pipeline->input, waiting));
        } else {
            if (waiting > CONFIG_MAX_EVENT_BYTES + 1) {
                lines_take_bytes(&pipeline->input, waiting);
                pipeline->overlong = true;
            }
            return !pipeline->input_ended;
        }
    }
    return false;
}

/* Reads more input, and reconnects if necessary. Returns false if there is something to send and
 * the broker cannot be reached. */
static bool take_input(struct pipeline *pipeline)
{
    ssize_t count = lines_read(&pipeline->input, STDIN_FILENO);
    pipeline->input_ended = count == 0;
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
        complain("cannot read standard input: %s", strerror(errno));
        pipeline->stopped = true;
    }
    bool needs_broker =
        lines_waiting(&pipeline->input) > 0 || invocation_value(pipeline->invocation, "final");
    return pipeline->connection->fd >= 0 || !needs_broker ||
           connection_open(pipeline->connection, pipeline->invocation);
}

static void name_repeats(struct pipeline *pipeline)
{
    if (pipeline->repeat_first)
        complain("lines %" PRIu64 " to %" PRIu64 ": refused as well", pipeline->repeat_first,
                 pipeline->repeat_last);
    pipeline->repeat_first = 0;
}

static void take_refusal(struct pipeline *pipeline, uint64_t number, const json_t *reply)
{
    const char *code = reply_string(reply, "error.code");
    bool is_doubt = strcmp(code, "outcome_unknown") == 0;
    pipeline->failed++;
    if (pipeline->stopped && !is_doubt) {
        if (!pipeline->repeat_first)
            pipeline->repeat_first = number;
        pipeline->repeat_last = number;
        return;
    }
    name_repeats(pipeline);
    complain("line %" PRIu64 ": %s: %s (%s)", number,
             is_doubt ? "perhaps not published" : "not published",
             reply_string(reply, "error.message"), code);
    pipeline->stopped |= strcmp(code, "too_large") != 0;
}

static void take_replies(struct pipeline *pipeline)
{
    struct text line;
    while (pipeline->answered < pipeline->sent && lines_take(&pipeline->connection->input, &line)) {
        uint64_t number = pipeline->in_flight[pipeline->answered++ % MAX_IN_FLIGHT];
        json_t *reply = reply_parse(line);
        if (pipeline->invocation->json && reply)
            print_line(line);
        if (reply_is(reply, "ok")) {
            name_repeats(pipeline);
            pipeline->published++;
        } else {
            take_refusal(pipeline, number, reply);
        }
        json_decref(reply);
    }
    (void)fflush(stdout);
}

/* Sends lines and reads replies until all are answered. Returns false if the broker was lost. */
static bool pump(struct pipeline *pipeline)
{
    struct connection *connection = pipeline->connection;
    uint64_t last_heard_ms = clock_monotonic_ms();
    for (;;) {
        bool was_waiting = pipeline->answered < pipeline->sent;
        bool wants_input = send_lines(pipeline);
        bool waiting = pipeline->answered < pipeline->sent;
        if (!wants_input && !waiting)
            return true;
        if (!was_waiting)
            last_heard_ms = clock_monotonic_ms();

        /* The timeout runs from the last reply, so that slowly arriving input cannot hide a broker
         * that has stopped. */
        uint64_t left_ms =
            clock_since(last_heard_ms + connection->timeout_ms, clock_monotonic_ms());
        struct pollfd fds[] = {connection_pollfd(connection),
                               {.fd = wants_input ? STDIN_FILENO : -1, .events = POLLIN}};
        if (poll_for(fds, COUNT_OF(fds), waiting ? left_ms : UINT64_MAX) < 0)
            return error_set(&connection->error, ERROR_UNAVAILABLE, "poll: %s", strerror(errno));
        if (fds[0].revents && !connection_transfer(connection)) {
            if (waiting)
                return false;
            /* No line awaits a reply, so it is safe to reconnect when more input arrives. This lets
             * a long-lived pipe survive a restart of the broker. */
            connection_close(connection);
        }
        if (fds[1].revents && !take_input(pipeline))
            return false;

        uint64_t answered = pipeline->answered;
        take_replies(pipeline);
        if (pipeline->answered > answered)
            last_heard_ms = clock_monotonic_ms();
        else if (waiting && left_ms == 0)
            return connection_time_out(connection);
    }
}

static enum status finish_topics(struct connection *connection, const struct invocation *invocation)
{
    enum status status = STATUS_DONE;
    const char *topic;
    for (size_t at = 0;
         status == STATUS_DONE && (topic = invocation_next(invocation, "topic", &at));) {
        json_t *reply;
        call_begin(&connection->output, "finish");
        call_add_text(&connection->output, "topic", text_from(topic));
        call_end(&connection->output);
        status = call_await(connection, invocation->json, &reply);
        json_decref(reply);
    }
    return status;
}

static enum status conclude(struct pipeline *pipeline, bool connected)
{
    const struct invocation *invocation = pipeline->invocation;
    name_repeats(pipeline);
    if (!connected)
        connection_complain(pipeline->connection);
    if (pipeline->answered < pipeline->sent)
        complain("lines %" PRIu64 " to %" PRIu64 ": not acknowledged, so perhaps not published",
                 pipeline->in_flight[pipeline->answered % MAX_IN_FLIGHT],
                 pipeline->in_flight[(pipeline->sent - 1) % MAX_IN_FLIGHT]);
    if (!pipeline->input_ended || lines_waiting(&pipeline->input) > 0)
        complain("stopped: nothing from line %" PRIu64 " on was sent", pipeline->line_count + 1);
    if (!invocation->json)
        printf("published %s event%s\n", label_count(pipeline->published).text,
               plural(pipeline->published));

    bool final = invocation_value(invocation, "final") != NULL;
    if (connected && !pipeline->stopped && pipeline->failed == 0)
        return final ? finish_topics(pipeline->connection, invocation) : STATUS_DONE;
    if (final)
        complain("not finishing, since some lines are missing; `ssectl finish` does it anyway");
    return connected ? STATUS_REFUSED : STATUS_UNREACHABLE;
}

enum status publish_lines(struct connection *connection, const struct invocation *invocation)
{
    struct pipeline pipeline = {.connection = connection, .invocation = invocation};
    call_begin(&pipeline.prefix, "publish");
    call_add_arguments(&pipeline.prefix, invocation, NULL);
    connection->output.failed |= pipeline.prefix.failed;

    enum status status = conclude(&pipeline, pump(&pipeline));
    buffer_free(&pipeline.prefix);
    buffer_free(&pipeline.input.bytes);
    return status;
}
