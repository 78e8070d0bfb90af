/* ssectl publish --lines: publishes each line of standard input as an event. With --sse, the
 * input is an event stream, and each of its events takes the place of a line.
 *
 * Requests are pipelined: a line is sent as soon as it is complete, without waiting for earlier
 * replies. The broker replies in order, so a ring of line numbers matches each reply to its line.
 * No line is lost silently: either the broker acknowledges it, or an error message covers its
 * number. An event stream is not pipelined, so that no event is stored after a refused one. */
#include "admin/ssectl/commands/publish_lines.h"

#include "base/config/config.h"
#include "base/model/publication.h"
#include "base/model/sse_parser.h"
#include "base/os/file.h"
#include "base/util/clock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_IN_FLIGHT 1024
#define NOT_FOR_EVERY_REQUEST (FIELD_BIT(KEY) | FIELD_BIT(FINAL) | FIELD_BIT(EVENT))
#define MAX_QUEUED_BYTES (1u << 20)
/* Long, because only events restart the timer, and a model can think for many minutes. */
#define DEFAULT_STREAM_FINISH_AFTER "1h"

struct pipeline {
    struct admin_socket *admin;
    const struct command_line *command_line;
    struct buffer prefix; /* the JSON that every request starts with */

    const char *unit;         /* "line" or "event", for messages */
    struct sse_parser parser; /* its `split` is SPLIT_NONE without --sse */
    struct text unparsed;     /* input that was taken for the parser */
    bool may_resume; /* the broker was at fault, and --key lets the same input be sent again */

    struct line_reader input;
    bool input_ended;
    bool overlong;       /* the current line is too long, and its start has been dropped */
    bool stopped;        /* a failure occurred that would affect later lines too */
    uint64_t line_count; /* lines taken from the input so far */

    uint64_t in_flight[MAX_IN_FLIGHT]; /* a ring of the line numbers that await a reply */
    uint64_t sent, answered, published, failed;
    /* The range of lines that were refused after `stopped` was set and are not reported yet.
     * `refused_first` is 0 if there are none. */
    uint64_t refused_first, refused_last;
};

static void skip_line(struct pipeline *pipeline, const char *error_text)
{
    print_error("%s %" PRIu64 ": not published: %s", pipeline->unit, pipeline->line_count,
                error_text);
    pipeline->failed++;
}

static void send_event(struct pipeline *pipeline, struct text name, struct text data)
{
    struct buffer *out = &pipeline->admin->output;
    buffer_append_text(out, buffer_text(&pipeline->prefix));
    const char *key = argument_value(pipeline->command_line, "key");
    if (key) {
        struct buffer numbered = {0};
        buffer_printf(&numbered, "%s:%" PRIu64, key, pipeline->line_count);
        request_add_text(out, "key", buffer_text(&numbered));
        out->failed |= numbered.failed;
        buffer_free(&numbered);
    }
    if (!name.bytes)
        name = text_from(argument_value(pipeline->command_line, "event"));
    if (name.bytes)
        request_add_text(out, "event", name);
    request_add_text(out, "data", data);
    request_end(out);
    pipeline->in_flight[pipeline->sent++ % MAX_IN_FLIGHT] = pipeline->line_count;
}

static void send_line(struct pipeline *pipeline, struct text line)
{
    if (++pipeline->line_count == 1) {
        if (file_is_utf16(line) || text_starts_with(line, TEXT("\xff\xfe"))) {
            skip_line(pipeline, "the input is UTF-16; convert it with: iconv -f UTF-16 -t UTF-8");
            pipeline->stopped = true;
            return;
        }
        line = file_without_bom(line);
    }
    if (pipeline->overlong || !text_is_utf8(line)) {
        skip_line(pipeline,
                  pipeline->overlong ? "it is too large for an event" : "it is not UTF-8");
        pipeline->overlong = false;
        return;
    }

    send_event(pipeline, TEXT_ABSENT, line);
}

/* Queues the stream's next event. Returns false if that needs more input. An answer with a hole is
 * worse than a short one, so a bad event stops the stream. */
static bool send_from_stream(struct pipeline *pipeline)
{
    if (pipeline->unparsed.length == 0)
        pipeline->unparsed =
            line_reader_take_bytes(&pipeline->input, line_reader_buffered(&pipeline->input));
    struct sse_event event;
    struct error error;
    enum sse_parse result = sse_parser_next(&pipeline->parser, &pipeline->unparsed, &event, &error);
    if (result == SSE_PARSE_MORE)
        return false;
    pipeline->line_count++;
    if (result == SSE_PARSE_EVENT &&
        publication_check_event(event.name, event.data, CONFIG_MAX_EVENT_BYTES, &error)) {
        send_event(pipeline, event.name, event.data);
    } else {
        skip_line(pipeline, error.message);
        pipeline->stopped = true;
    }
    return true;
}

/* Queues lines until the pipeline is full. Returns true if it needs more input. */
static bool send_lines(struct pipeline *pipeline)
{
    uint64_t max_in_flight = pipeline->parser.split == SPLIT_SSE ? 1 : MAX_IN_FLIGHT;
    while (!pipeline->stopped && pipeline->sent - pipeline->answered < max_in_flight &&
           pipeline->admin->output.length < MAX_QUEUED_BYTES) {
        struct text line;
        size_t waiting = line_reader_buffered(&pipeline->input);
        if (pipeline->parser.split == SPLIT_SSE) {
            if (!send_from_stream(pipeline))
                return !pipeline->input_ended;
        } else if (line_reader_take(&pipeline->input, &line)) {
            send_line(pipeline, line);
        } else if (pipeline->input_ended && (waiting > 0 || pipeline->overlong)) {
            send_line(pipeline, line_reader_take_bytes(&pipeline->input, waiting));
        } else {
            if (waiting > CONFIG_MAX_EVENT_BYTES + 1) {
                line_reader_take_bytes(&pipeline->input, waiting);
                pipeline->overlong = true;
            }
            return !pipeline->input_ended;
        }
    }
    return false;
}

/* Reads more input, and reconnects if necessary. Returns false if there is something to send and
 * the broker cannot be reached. */
static bool read_input(struct pipeline *pipeline)
{
    ssize_t count = line_reader_read(&pipeline->input, STDIN_FILENO);
    pipeline->input_ended = count == 0;
    if (count < 0 && errno != EINTR && errno != EAGAIN) {
        print_error("cannot read standard input: %s", strerror(errno));
        pipeline->stopped = true;
    }
    bool needs_broker = line_reader_buffered(&pipeline->input) > 0 ||
                        argument_value(pipeline->command_line, "final");
    return pipeline->admin->fd >= 0 || !needs_broker ||
           admin_socket_open(pipeline->admin, pipeline->command_line);
}

static void report_refused_range(struct pipeline *pipeline)
{
    if (pipeline->refused_first)
        print_error("%ss %" PRIu64 " to %" PRIu64 ": refused as well", pipeline->unit,
                    pipeline->refused_first, pipeline->refused_last);
    pipeline->refused_first = 0;
}

static void handle_refusal(struct pipeline *pipeline, uint64_t number, const json_t *reply)
{
    const char *code = reply_string(reply, "error.code");
    bool outcome_unknown = strcmp(code, "outcome_unknown") == 0;
    pipeline->failed++;
    if (pipeline->stopped && !outcome_unknown) {
        if (!pipeline->refused_first)
            pipeline->refused_first = number;
        pipeline->refused_last = number;
        return;
    }
    report_refused_range(pipeline);
    print_error("%s %" PRIu64 ": %s: %s (%s)", pipeline->unit, number,
                outcome_unknown ? "perhaps not published" : "not published",
                reply_string(reply, "error.message"), code);
    pipeline->stopped |= pipeline->parser.split == SPLIT_SSE || strcmp(code, "too_large") != 0;
    pipeline->may_resume = argument_value(pipeline->command_line, "key") &&
                           (outcome_unknown || strcmp(code, "unavailable") == 0 ||
                            strcmp(code, "storage_full") == 0 || strcmp(code, "rate_limited") == 0);
}

static void handle_replies(struct pipeline *pipeline)
{
    struct text line;
    while (pipeline->answered < pipeline->sent &&
           line_reader_take(&pipeline->admin->input, &line)) {
        uint64_t number = pipeline->in_flight[pipeline->answered++ % MAX_IN_FLIGHT];
        json_t *reply = reply_parse(line);
        if (pipeline->command_line->json && reply)
            print_line(line);
        if (reply_is_true(reply, "ok")) {
            report_refused_range(pipeline);
            pipeline->published++;
        } else {
            handle_refusal(pipeline, number, reply);
        }
        json_decref(reply);
    }
    (void)fflush(stdout);
}

/* Sends lines and reads replies until all are answered. Returns false if the broker was lost. */
static bool run_pipeline(struct pipeline *pipeline)
{
    struct admin_socket *admin = pipeline->admin;
    uint64_t last_reply_ms = clock_monotonic_ms();
    for (;;) {
        bool was_waiting = pipeline->answered < pipeline->sent;
        bool wants_input = send_lines(pipeline);
        bool waiting = pipeline->answered < pipeline->sent;
        if (!wants_input && !waiting)
            return true;
        if (!was_waiting)
            last_reply_ms = clock_monotonic_ms();

        /* The timeout runs from the last reply, so that slowly arriving input cannot hide a broker
         * that has stopped. */
        uint64_t left_ms = clock_since(last_reply_ms + admin->timeout_ms, clock_monotonic_ms());
        struct pollfd fds[] = {admin_socket_pollfd(admin),
                               {.fd = wants_input ? STDIN_FILENO : -1, .events = POLLIN}};
        if (poll_retrying(fds, COUNT_OF(fds), waiting ? left_ms : UINT64_MAX) < 0)
            return error_set(&admin->error, ERROR_UNAVAILABLE, "poll: %s", strerror(errno));
        if (fds[0].revents && !admin_socket_transfer(admin)) {
            if (waiting)
                return false;
            /* No line awaits a reply, so it is safe to reconnect when more input arrives. This lets
             * a long-lived pipe survive a restart of the broker. */
            admin_socket_close(admin);
        }
        if (fds[1].revents && !read_input(pipeline))
            return false;

        uint64_t answered = pipeline->answered;
        handle_replies(pipeline);
        if (pipeline->answered > answered)
            last_reply_ms = clock_monotonic_ms();
        else if (waiting && left_ms == 0)
            return admin_socket_set_timeout_error(admin);
    }
}

static enum status finish_topics(struct admin_socket *admin,
                                 const struct command_line *command_line, bool abandoned)
{
    enum status status = STATUS_DONE;
    const char *topic;
    for (size_t at = 0;
         status == STATUS_DONE && (topic = argument_next(command_line, "topic", &at));) {
        json_t *reply;
        request_begin(&admin->output, "finish");
        request_add_text(&admin->output, "topic", text_from(topic));
        if (abandoned)
            buffer_append_text(&admin->output, TEXT(",\"abandoned\":true"));
        request_end(&admin->output);
        status = request_await_reply(admin, command_line->json, &reply);
        json_decref(reply);
    }
    return status;
}

static enum status report_result(struct pipeline *pipeline, bool connected)
{
    const struct command_line *command_line = pipeline->command_line;
    report_refused_range(pipeline);
    if (!connected)
        admin_socket_print_error(pipeline->admin);
    if (pipeline->answered < pipeline->sent)
        print_error("%ss %" PRIu64 " to %" PRIu64 ": not acknowledged, so perhaps not published",
                    pipeline->unit, pipeline->in_flight[pipeline->answered % MAX_IN_FLIGHT],
                    pipeline->in_flight[(pipeline->sent - 1) % MAX_IN_FLIGHT]);
    if (!pipeline->input_ended || line_reader_buffered(&pipeline->input) > 0)
        print_error("stopped: nothing from %s %" PRIu64 " on was sent", pipeline->unit,
                    pipeline->line_count + 1);
    if (!command_line->json)
        printf("published %s event%s\n", format_count(pipeline->published).text,
               plural(pipeline->published));

    bool final = argument_value(command_line, "final") != NULL;
    bool is_stream = pipeline->parser.split == SPLIT_SSE;
    struct error error;
    if (is_stream && connected && !pipeline->stopped &&
        !sse_parser_check_complete(&pipeline->parser, final, &error)) {
        print_error("%s", error.message);
        pipeline->stopped = true;
    }
    if (connected && !pipeline->stopped && pipeline->failed == 0)
        return final ? finish_topics(pipeline->admin, command_line, false) : STATUS_DONE;
    if (final && is_stream && connected && !pipeline->may_resume)
        finish_topics(pipeline->admin, command_line, true);
    else if (final)
        print_error("not finishing, since some %ss are missing; `ssectl finish` does it anyway",
                    pipeline->unit);
    return connected ? STATUS_REFUSED : STATUS_UNREACHABLE;
}

/* Creates the topics, so that a reader who comes before the first event waits for it. A refusal is
 * ignored: an older broker or cluster cannot touch, and any other cause refuses the events too.
 * Returns false if the broker was lost. */
static bool create_topics(struct admin_socket *admin, const struct command_line *command_line)
{
    bool has_timer = argument_value(command_line, "finish-after") != NULL;
    if (!has_timer && !argument_value(command_line, "final"))
        return true;
    request_begin(&admin->output, "touch");
    request_add_arguments(&admin->output, command_line, NOT_FOR_EVERY_REQUEST);
    if (!has_timer)
        request_add_text(&admin->output, "finish_after", TEXT(DEFAULT_STREAM_FINISH_AFTER));
    request_end(&admin->output);
    struct text reply;
    return admin_socket_receive(admin, &reply);
}

enum status publish_lines(struct admin_socket *admin, const struct command_line *command_line)
{
    struct pipeline pipeline = {.admin = admin, .command_line = command_line, .unit = "line"};
    if (argument_value(command_line, "sse")) {
        if (!create_topics(admin, command_line))
            return admin_socket_print_error(admin);
        pipeline.unit = "event";
        pipeline.parser =
            (struct sse_parser){.split = SPLIT_SSE,
                                .max_data_bytes = CONFIG_MAX_EVENT_BYTES,
                                .until = text_from(argument_value(command_line, "until"))};
    }
    request_begin(&pipeline.prefix, "publish");
    request_add_arguments(&pipeline.prefix, command_line, NOT_FOR_EVERY_REQUEST);
    admin->output.failed |= pipeline.prefix.failed;

    enum status status = report_result(&pipeline, run_pipeline(&pipeline));
    sse_parser_free(&pipeline.parser);
    buffer_free(&pipeline.prefix);
    buffer_free(&pipeline.input.bytes);
    return status;
}
