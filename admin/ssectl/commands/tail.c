/* ssectl tail: subscribes over HTTP, prints events, and reconnects with Last-Event-ID. */
#include "admin/ssectl/commands/commands.h"

#include "admin/ssectl/client/credentials.h"
#include "admin/ssectl/client/http_get.h"
#include "admin/ssectl/client/request.h"
#include "admin/ssectl/client/sse_decoder.h"
#include "admin/ssectl/commands/tail_url.h"

#include <errno.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEFAULT_RETRY_MS 2000
#define DEFAULT_SILENCE_MS 60000
#define MAX_ERROR_BYTES 4096

struct tail {
    const struct command_line *command_line;
    struct http_endpoint endpoint;
    struct http_get_options options;
    struct sse_decoder decoder;
    bool to_terminal;
    uint64_t wanted; /* how many more events to print */

    bool ever_answered; /* a stream has opened before; until then a failure is not retried */
    bool outage_reported;
    bool ended_topic; /* the last event was broker.end */
    bool changed_url; /* the next request goes to another path than the last */
    bool done;
    enum status status;
};

static void stop(struct tail *tail, enum status status)
{
    tail->done = true;
    tail->status = status;
}

static void print_json(const struct sse_decoder *decoder)
{
    struct buffer out = {0};
    buffer_append_text(&out, TEXT("{\"id\":"));
    buffer_append_json(&out, text_from(decoder->last_id));
    request_add_text(&out, "event",
                     decoder->name.length ? buffer_text(&decoder->name) : TEXT("message"));
    request_add_text(&out, "data", buffer_text(&decoder->data));
    buffer_append(&out, "}", 1);
    print_line(buffer_text(&out));
    buffer_free(&out);
}

/* Prints an event to a terminal. Control characters other than line breaks and tabs are escaped. */
static void print_to_terminal(const struct sse_decoder *decoder)
{
    struct canvas canvas = canvas_for_output();
    if (decoder->name.length > 0)
        canvas_put(&canvas, STYLE_ACCENT, "%.*s: ", TEXT_FORMAT(buffer_text(&decoder->name)));
    struct text data = buffer_text(&decoder->data), line, part;
    while (text_split(&data, '\n', &line)) {
        while (text_split(&line, '\t', &part)) {
            canvas_put_text(&canvas, STYLE_PLAIN, part, SIZE_MAX);
            buffer_append(&canvas.bytes, "\t", line.bytes != NULL);
        }
        canvas_newline(&canvas);
    }
    canvas_print(&canvas);
}

static void handle_control_event(struct tail *tail, struct text name)
{
    json_t *data = reply_parse(buffer_text(&tail->decoder.data));
    const char *reason = reply_string(data, "reason");
    if (text_equals(name, TEXT("broker.gap"))) {
        print_error("gap: events %s missed (%s)",
                    reply_is_true(data, "certain") ? "were" : "may have been", reason);
    } else if (text_equals(name, TEXT("broker.end"))) {
        print_error("topic %s is %s", reply_string(data, "topic"), reason);
        tail->ended_topic = true;
    } else if (text_equals(name, TEXT("broker.bye"))) {
        print_error("the broker ended the stream (%s); reconnecting", reason);
        tail->outage_reported = true;
    } else if (text_equals(name, TEXT("broker.open")) && tail->outage_reported) {
        print_error("resumed");
        tail->outage_reported = false;
    }
    json_decref(data);
}

static void handle_event(struct tail *tail)
{
    struct text name = buffer_text(&tail->decoder.name);
    bool is_control = text_starts_with(name, TEXT("broker."));
    tail->ended_topic = false;
    if (tail->command_line->json)
        print_json(&tail->decoder);
    else if (!is_control && tail->to_terminal)
        print_to_terminal(&tail->decoder);
    else if (!is_control)
        print_line(buffer_text(&tail->decoder.data));

    if (is_control)
        handle_control_event(tail, name);
    else if (--tail->wanted == 0)
        stop(tail, STATUS_DONE);
}

static void handle_outage(struct tail *tail, const char *cause)
{
    if (!tail->ever_answered) {
        print_error("cannot reach %s: %s", tail->endpoint.authority, cause);
        stop(tail, STATUS_UNREACHABLE);
    } else if (!tail->outage_reported) {
        print_error("lost %s: %s; reconnecting", tail->endpoint.authority, cause);
        tail->outage_reported = true;
    }
}

static void read_events(struct tail *tail, struct http_get *http)
{
    tail->ever_answered = true;
    struct text piece;
    while (!tail->done && http_get_read(http, &piece)) {
        if (!sse_decoder_feed(&tail->decoder, piece)) {
            print_error("an event is too large to hold");
            stop(tail, STATUS_REFUSED);
        }
        while (!tail->done && sse_decoder_next(&tail->decoder))
            handle_event(tail);
        if (fflush(stdout) != 0) {
            /* It is not an error if the reader, such as head(1), has closed the pipe. */
            stop(tail, errno == EPIPE ? STATUS_DONE : STATUS_REFUSED);
            if (errno == EPIPE)
                clearerr(stdout);
            else
                print_error("cannot write to standard output: %s", strerror(errno));
        }
    }
    if (!tail->done && !tail->ended_topic && http->error.code != ERROR_NONE)
        handle_outage(tail, http->error.message);
    sse_decoder_reset(&tail->decoder);
}

static void handle_refusal(struct tail *tail, struct http_get *http)
{
    struct buffer body = {0};
    for (struct text piece; body.length < MAX_ERROR_BYTES && http_get_read(http, &piece);)
        buffer_append_text(&body, piece);
    json_t *reply = reply_parse(buffer_text(&body));
    const char *message = reply_string(reply, "error.message");
    print_error("%s answered %u: %s", tail->endpoint.authority, http->status,
                message[0] ? message : "this is not an event stream; check the URL");
    json_decref(reply);
    buffer_free(&body);
    stop(tail, STATUS_REFUSED);
}

/* A pass lasts only seconds, so each connection needs a new one. */
static bool add_pass(struct tail *tail, struct buffer *headers)
{
    struct error error;
    json_t *pass = tail_url_fetch_pass(tail->command_line, &tail->endpoint, &error);
    if (!pass) {
        handle_outage(tail, error.message);
        return false;
    }
    if (reply_is_true(pass, "ok"))
        buffer_printf(headers, "Authorization: Bearer %s\r\n", reply_string(pass, "token"));
    json_decref(pass);
    return true;
}

/* Returns false if no request should be sent now. */
static bool add_token(struct tail *tail, struct buffer *headers)
{
    const struct command_line *command_line = tail->command_line;
    struct error error;
    size_t length = headers->length;
    if (!credentials_append_header(headers, command_line, &error)) {
        print_error("%s", error.message);
        stop(tail, STATUS_REFUSED);
        return false;
    }
    if (headers->length == length)
        return !tail_url_is_local(command_line) || add_pass(tail, headers);
    buffer_append_text(headers, TEXT("\r\n"));
    return true;
}

static void handle_response(struct tail *tail, struct http_get *http)
{
    char cause[32];
    (void)snprintf(cause, sizeof cause, "it answered %u", http->status);
    if (http->status == 204)
        stop(tail, STATUS_DONE);
    else if (http->status == 200 && http->is_event_stream)
        read_events(tail, http);
    else if (http->status >= 500 || http->status == 429)
        /* A proxy answers like this while the broker is down. */
        handle_outage(tail, cause);
    else if (!tail->ever_answered && (http->status < 400 || http->status == 404) &&
             tail_url_use_as_base_path(&tail->endpoint, tail->command_line))
        tail->changed_url = true;
    else
        handle_refusal(tail, http);
}

static void subscribe_once(struct tail *tail)
{
    struct buffer headers = {0};
    if (tail->decoder.last_id[0])
        buffer_printf(&headers, "Last-Event-ID: %s\r\n", tail->decoder.last_id);
    tail->ended_topic = tail->changed_url = false;
    if (add_token(tail, &headers) && !headers.failed) {
        struct http_get http;
        tail->options.headers = buffer_text(&headers);
        if (http_get_start(&http, &tail->endpoint, &tail->options))
            handle_response(tail, &http);
        else
            handle_outage(tail, http.error.message);
        http_get_close(&http);
    } else if (headers.failed) {
        stop(tail, STATUS_REFUSED);
    }
    buffer_free(&headers);
}

static enum status prepare(struct tail *tail)
{
    const struct command_line *command_line = tail->command_line;
    struct text id = text_from(argument_value(command_line, "last-event-id"));
    if (!text_is_printable(id) || id.length >= sizeof tail->decoder.last_id)
        return usage_error(command_line, "--last-event-id takes an event's id");
    (void)snprintf(tail->decoder.last_id, sizeof tail->decoder.last_id, "%.*s", TEXT_FORMAT(id));

    enum status status = tail_url_resolve(&tail->endpoint, command_line);
    if (status != STATUS_DONE || !tail->endpoint.tls)
        return status;
    const char *ca_file = argument_value(command_line, "ca-file");
    tail->options.tls = http_get_tls_new(ca_file);
    /* The admin socket gave the address, which a certificate seldom names. A pass is sent only
     * while the broker holds that address. A token of the user's own is sent without that check. */
    struct buffer token = {0};
    struct error ignored;
    bool has_token = !credentials_append_header(&token, command_line, &ignored) || token.length > 0;
    buffer_free(&token);
    if (tail->options.tls && !ca_file && !has_token && tail_url_is_local(command_line))
        SSL_CTX_set_verify(tail->options.tls, SSL_VERIFY_NONE, NULL);
    if (tail->options.tls)
        return STATUS_DONE;
    print_error("cannot read PEM certificates from %s", ca_file ? ca_file : "the system's store");
    return STATUS_REFUSED;
}

enum status run_tail(const struct command_line *command_line)
{
    struct tail tail = {
        .command_line = command_line,
        .options = {.timeout_ms = command_line->timeout_ms,
                    .silence_ms = argument_number(command_line, "silence", DEFAULT_SILENCE_MS)},
        .to_terminal = isatty(STDOUT_FILENO),
        .wanted = argument_number(command_line, "count", UINT64_MAX),
    };
    (void)signal(SIGPIPE, SIG_IGN);
    tail.status = prepare(&tail);
    tail.done = tail.status != STATUS_DONE;
    while (!tail.done) {
        subscribe_once(&tail);
        /* After broker.end the next response is probably 204, so reconnect without the delay. */
        if (!tail.done && !tail.ended_topic && !tail.changed_url)
            (void)poll_retrying(NULL, 0,
                                tail.decoder.retry_ms ? tail.decoder.retry_ms : DEFAULT_RETRY_MS);
    }
    SSL_CTX_free(tail.options.tls);
    buffer_free(&tail.endpoint.target);
    return tail.status;
}
