/* ssectl tail: subscribes over HTTP, prints events, and reconnects with Last-Event-ID. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/http_get.h"
#include "admin/ssectl/client/request.h"
#include "admin/ssectl/client/sse_decode.h"
#include "base/os/file.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_RETRY_MS 2000
#define DEFAULT_SILENCE_MS 60000
#define MAX_TOKEN_BYTES 65536
#define MAX_ERROR_BYTES 4096

struct tail {
    const struct invocation *invocation;
    struct location location;
    struct http_options options;
    struct events events;
    bool to_terminal;
    uint64_t wanted; /* how many more events to print */

    bool ever_answered; /* a stream has opened before; until then a failure is not retried */
    bool outage_told;
    bool ended_topic; /* the last event was broker.end */
    bool done;
    enum status status;
};

static void stop(struct tail *tail, enum status status)
{
    tail->done = true;
    tail->status = status;
}

static void print_json(const struct events *events)
{
    struct buffer out = {0};
    buffer_append_text(&out, TEXT("{\"id\":"));
    buffer_append_json(&out, text_from(events->last_id));
    call_add_text(&out, "event",
                  events->name.length ? buffer_text(&events->name) : TEXT("message"));
    call_add_text(&out, "data", buffer_text(&events->data));
    buffer_append(&out, "}", 1);
    print_line(buffer_text(&out));
    buffer_free(&out);
}

/* Prints an event to a terminal. Control characters other than line breaks and tabs are escaped. */
static void print_for_people(const struct events *events)
{
    struct canvas canvas = canvas_for_output();
    if (events->name.length > 0)
        canvas_put(&canvas, STYLE_ACCENT, "%.*s: ", TEXT_FORMAT(buffer_text(&events->name)));
    struct text data = buffer_text(&events->data), line, part;
    while (text_split(&data, '\n', &line)) {
        while (text_split(&line, '\t', &part)) {
            canvas_put_text(&canvas, STYLE_PLAIN, part, SIZE_MAX);
            buffer_append(&canvas.bytes, "\t", line.bytes != NULL);
        }
        canvas_newline(&canvas);
    }
    canvas_print(&canvas);
}

static void take_control(struct tail *tail, struct text name)
{
    json_t *data = reply_parse(buffer_text(&tail->events.data));
    const char *reason = reply_string(data, "reason");
    if (text_equals(name, TEXT("broker.gap"))) {
        complain("gap: events %s missed (%s)", reply_is(data, "certain") ? "were" : "may have been",
                 reason);
    } else if (text_equals(name, TEXT("broker.end"))) {
        complain("topic %s is %s", reply_string(data, "topic"), reason);
        tail->ended_topic = true;
    } else if (text_equals(name, TEXT("broker.bye"))) {
        complain("the broker ended the stream (%s); reconnecting", reason);
        tail->outage_told = true;
    } else if (text_equals(name, TEXT("broker.open")) && tail->outage_told) {
        complain("resumed");
        tail->outage_told = false;
    }
    json_decref(data);
}

static void take_event(struct tail *tail)
{
    struct text name = buffer_text(&tail->events.name);
    bool is_control = text_starts_with(name, TEXT("broker."));
    tail->ended_topic = false;
    if (tail->invocation->json)
        print_json(&tail->events);
    else if (!is_control && tail->to_terminal)
        print_for_people(&tail->events);
    else if (!is_control)
        print_line(buffer_text(&tail->events.data));

    if (is_control)
        take_control(tail, name);
    else if (--tail->wanted == 0)
        stop(tail, STATUS_DONE);
}

static void take_outage(struct tail *tail, const char *cause)
{
    if (!tail->ever_answered) {
        complain("cannot reach %s: %s", tail->location.authority, cause);
        stop(tail, STATUS_UNREACHABLE);
    } else if (!tail->outage_told) {
        complain("lost %s: %s; reconnecting", tail->location.authority, cause);
        tail->outage_told = true;
    }
}

static void read_events(struct tail *tail, struct http *http)
{
    tail->ever_answered = true;
    struct text piece;
    while (!tail->done && http_read(http, &piece)) {
        if (!events_feed(&tail->events, piece)) {
            complain("an event is too large to hold");
            stop(tail, STATUS_REFUSED);
        }
        while (!tail->done && events_next(&tail->events))
            take_event(tail);
        if (fflush(stdout) != 0) {
            /* It is not an error if the reader, such as head(1), has closed the pipe. */
            stop(tail, errno == EPIPE ? STATUS_DONE : STATUS_REFUSED);
            if (errno == EPIPE)
                clearerr(stdout);
            else
                complain("cannot write to standard output: %s", strerror(errno));
        }
    }
    if (!tail->done && !tail->ended_topic && http->error.code != ERROR_NONE)
        take_outage(tail, http->error.message);
    events_reset(&tail->events);
}

static void take_refusal(struct tail *tail, struct http *http)
{
    struct buffer body = {0};
    for (struct text piece; body.length < MAX_ERROR_BYTES && http_read(http, &piece);)
        buffer_append_text(&body, piece);
    json_t *reply = reply_parse(buffer_text(&body));
    const char *message = reply_string(reply, "error.message");
    complain("%s answered %u: %s", tail->location.authority, http->status,
             message[0] ? message : "this is not an event stream; check the URL");
    json_decref(reply);
    buffer_free(&body);
    stop(tail, STATUS_REFUSED);
}

static bool add_token(struct buffer *headers, const struct invocation *invocation)
{
    const char *path = invocation_value(invocation, "token-file");
    const char *given = invocation_value(invocation, "token");
    struct buffer content = {0};
    const char *cause = path ? file_read(path, MAX_TOKEN_BYTES, &content) : NULL;
    struct text token = path ? text_trim(file_secret(buffer_text(&content)))
                             : text_from(given ? given : getenv("SSE_BROKER_TOKEN"));
    bool ok = !cause && text_is_printable(token);
    if (cause)
        complain("cannot read %s: %s", path, cause);
    else if (!ok)
        complain("the token is not one line of text");
    else if (token.length > 0)
        buffer_printf(headers, "Authorization: Bearer %.*s\r\n", TEXT_FORMAT(token));
    buffer_free(&content);
    return ok;
}

static void take_answer(struct tail *tail, struct http *http)
{
    char cause[32];
    (void)snprintf(cause, sizeof cause, "it answered %u", http->status);
    if (http->status == 204)
        stop(tail, STATUS_DONE);
    else if (http->status == 200 && http->is_event_stream)
        read_events(tail, http);
    else if (http->status >= 500 || http->status == 429)
        /* A proxy answers like this while the broker is down. */
        take_outage(tail, cause);
    else
        take_refusal(tail, http);
}

static void subscribe_once(struct tail *tail)
{
    struct buffer headers = {0};
    if (tail->events.last_id[0])
        buffer_printf(&headers, "Last-Event-ID: %s\r\n", tail->events.last_id);
    tail->ended_topic = false;
    if (add_token(&headers, tail->invocation) && !headers.failed) {
        struct http http;
        tail->options.headers = buffer_text(&headers);
        if (http_get(&http, &tail->location, &tail->options))
            take_answer(tail, &http);
        else
            take_outage(tail, http.error.message);
        http_close(&http);
    } else {
        stop(tail, STATUS_REFUSED);
    }
    buffer_free(&headers);
}

static enum status prepare(struct tail *tail)
{
    const struct invocation *invocation = tail->invocation;
    struct text id = text_from(invocation_value(invocation, "last-event-id"));
    if (!text_is_printable(id) || id.length >= sizeof tail->events.last_id)
        return invocation_refuse(invocation, "--last-event-id takes an event's id");
    (void)snprintf(tail->events.last_id, sizeof tail->events.last_id, "%.*s", TEXT_FORMAT(id));

    enum status status = location_find(&tail->location, invocation);
    if (status != STATUS_DONE || !tail->location.tls)
        return status;
    const char *ca_file = invocation_value(invocation, "ca-file");
    tail->options.tls = http_tls_new(ca_file);
    if (tail->options.tls)
        return STATUS_DONE;
    complain("cannot read PEM certificates from %s", ca_file ? ca_file : "the system's store");
    return STATUS_REFUSED;
}

enum status run_tail(const struct invocation *invocation)
{
    struct tail tail = {
        .invocation = invocation,
        .options = {.timeout_ms = invocation->timeout_ms,
                    .silence_ms = invocation_number(invocation, "silence", DEFAULT_SILENCE_MS)},
        .to_terminal = isatty(STDOUT_FILENO),
        .wanted = invocation_number(invocation, "count", UINT64_MAX),
    };
    (void)signal(SIGPIPE, SIG_IGN);
    tail.status = prepare(&tail);
    tail.done = tail.status != STATUS_DONE;
    while (!tail.done) {
        subscribe_once(&tail);
        /* After broker.end the next response is probably 204, so reconnect without the delay. */
        if (!tail.done && !tail.ended_topic)
            (void)poll_for(NULL, 0, tail.events.retry_ms ? tail.events.retry_ms : DEFAULT_RETRY_MS);
    }
    SSL_CTX_free(tail.options.tls);
    buffer_free(&tail.location.target);
    return tail.status;
}
