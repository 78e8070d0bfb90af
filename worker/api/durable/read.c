/* GET and HEAD on a durable stream: plain reads, long polls and event streams.
 *
 * All three begin by reading one page of records at the client's offset, so they share their checks
 * and their statuses. An event stream sends that page, and then subscribes from its end. A long
 * poll with an empty page is held until something happens, and is then handled again from the
 * start. So is any request while the disk, or this node of a cluster, is behind. */
#include "worker/api/authorize_later.h"
#include "worker/api/durable/encoder.h"
#include "worker/api/durable/parse.h"
#include "worker/api/durable/renewal.h"
#include "worker/api/durable/response.h"
#include "worker/api/router.h"
#include "worker/history/log_tail.h"
#include "worker/http/waiting.h"

#include <inttypes.h>
#include <stdio.h>

/* A page ends with the record that reaches one of these limits. */
#define PAGE_BYTES (256u << 10)
#define OPENING_PAGE_BYTES (16u << 10)
#define PAGE_RECORDS 1024

#define ETAG_BYTES (4 * DECIMAL_BYTES + 16)

struct reading {
    struct exchange *exchange;
    const struct request *request;
    struct durable_target target;
    struct durable_read read;
    struct subscriber subscriber;
    char cursor_id[EVENT_ID_BYTES]; /* the text of the subscriber's cursor */

    uint64_t committed; /* from before the stream was looked up, so the view covers it */
    struct durable_reader reader;
    enum durable_content content;
    struct durable_offset start;
    struct buffer page; /* as a plain read gives it; for SSE, with whole characters only */
};

static bool has_records(const struct reading *reading)
{
    return reading->reader.offset.number > reading->start.number;
}

static bool reaches_close(const struct reading *reading)
{
    return durable_reader_is_at_tail(&reading->reader) &&
           (reading->reader.view.state.flags & DURABLE_CLOSED);
}

/* A failure after the first record only ends the page. The client meets it with its next request.
 */
static enum durable_result read_page(struct reading *reading)
{
    struct durable_reader *reader = &reading->reader;
    struct buffer *page = &reading->page;
    bool is_json = reading->content == CONTENT_JSON;
    bool is_sse = reading->read.mode == MODE_SSE;
    size_t max_bytes = is_sse ? OPENING_PAGE_BYTES : PAGE_BYTES;
    enum durable_result result = durable_reader_seek(
        reader, reading->read.is_now ? reader->view.state.tail : reading->read.offset);
    reading->start = reader->offset;
    if (is_json)
        buffer_append_text(page, TEXT("["));
    size_t count = 0;
    while (result == DURABLE_OK && !durable_reader_is_at_tail(reader) && count < PAGE_RECORDS &&
           page->length < max_bytes) {
        struct text record;
        if ((result = durable_reader_next(reader, &record)) != DURABLE_OK)
            break;
        if (count++ > 0 && is_json)
            buffer_append_text(page, TEXT(","));
        if (is_sse) {
            struct event_text text = durable_event_text(&reader->split, record);
            buffer_append_text(page, text.head);
            record = text.body;
        }
        buffer_append_text(page, is_json ? durable_json_messages(record) : record);
    }
    if (is_json)
        buffer_append_text(page, TEXT("]"));
    return count > 0 ? DURABLE_OK : result;
}

static void answer_head(const struct reading *reading)
{
    const struct durable_state *state = &reading->reader.view.state;
    struct durable_response response;
    durable_response_start(&response, 200, reading->exchange);
    response_add_header(&response.http, TEXT("Content-Type"), state->content_type);
    response_add_header(&response.http, TEXT("Cache-Control"), TEXT("no-store"));
    durable_response_add_offset(&response, state->tail);
    durable_response_add_flag(&response, TEXT("Stream-Closed"), state->flags & DURABLE_CLOSED);
    if (state->flags & DURABLE_HAS_TTL)
        durable_response_add_number(&response, TEXT("Stream-TTL"), state->ttl_s);
    if (state->deadline.length > 0)
        response_add_header(&response.http, TEXT("Stream-Expires-At"), state->deadline);
    exchange_respond(reading->exchange, &response.http);
}

static struct text format_etag(const struct reading *reading, char out[ETAG_BYTES])
{
    const struct durable_reader *reader = &reading->reader;
    const char *ending = reaches_close(reading)              ? "c"
                         : durable_reader_is_at_tail(reader) ? "u"
                                                             : "";
    (void)snprintf(out, ETAG_BYTES, "\"%" PRIx64 ":%" PRIu64 ":%" PRIx64 ":%" PRIu64 "%s\"",
                   reader->view.state.generation, reading->start.number, reader->offset.era,
                   reader->offset.number, ending);
    return text_from(out);
}

static void answer_page(struct reading *reading)
{
    const struct durable_reader *reader = &reading->reader;
    bool is_poll = reading->read.mode == MODE_LONG_POLL;
    bool is_empty_poll = is_poll && !has_records(reading);
    bool is_cacheable = !reading->read.is_now && !is_empty_poll;
    char etag_bytes[ETAG_BYTES];
    struct text etag = format_etag(reading, etag_bytes);
    int status = is_empty_poll                                              ? 204
                 : is_cacheable && request_has_etag(reading->request, etag) ? 304
                                                                            : 200;

    struct durable_response response;
    durable_response_start(&response, status, reading->exchange);
    response_add_header(&response.http, TEXT("Content-Type"), reader->view.state.content_type);
    /* A cache must ask again each time, or its copy of the tail would hide new records. */
    response_add_header(&response.http, TEXT("Cache-Control"),
                        is_cacheable ? TEXT("private, no-cache") : TEXT("no-store"));
    if (is_cacheable)
        response_add_header(&response.http, TEXT("ETag"), etag);
    durable_response_add_offset(&response, reader->offset);
    durable_response_add_flag(&response, TEXT("Stream-Up-To-Date"),
                              durable_reader_is_at_tail(reader));
    durable_response_add_flag(&response, TEXT("Stream-Closed"), reaches_close(reading));
    if (is_poll)
        durable_response_add_number(&response, TEXT("Stream-Cursor"),
                                    durable_next_cursor(reading->read.cursor));
    if (status == 200) {
        response.http.body = reading->page;
        reading->page = (struct buffer){0};
    }
    exchange_respond(reading->exchange, &response.http);
}

/* Makes the subscription start where the page ends. At the tail that is the end of the log, so that
 * the losses of other topics before it do not count. */
static void subscribe_after_page(struct reading *reading, const struct encoder *encoder)
{
    const struct durable_reader *reader = &reading->reader;
    uint64_t position = durable_reader_is_at_tail(reader)
                            ? max_u64(reading->committed, reader->view.position)
                            : reader->position;
    struct subscribe_options *options = &reading->subscriber.options;
    char *id = reading->cursor_id;
    options->cursor = (struct text){id, log_reader_format_id(reader->log, position, id)};
    options->reports_deletions = true;
    options->encoder = encoder;
}

static void answer_with_events(struct reading *reading)
{
    struct durable_response head;
    /* A 204 stops an EventSource, which would otherwise come back for the same end for ever. */
    bool is_over = reading->read.is_reconnection && reaches_close(reading) && !has_records(reading);
    durable_response_start(&head, is_over ? 204 : 200, reading->exchange);
    response_add_header(&head.http, TEXT("Content-Type"), TEXT("text/event-stream"));
    response_add_header(&head.http, TEXT("Cache-Control"),
                        TEXT("no-cache, no-store, no-transform"));
    response_add_header(&head.http, TEXT("X-Accel-Buffering"), TEXT("no"));
    if (reading->content == CONTENT_BINARY)
        response_add_header(&head.http, TEXT("Stream-SSE-Data-Encoding"), TEXT("base64"));

    struct buffer opening = {0};
    if (has_records(reading))
        durable_append_data_event(&opening, reading->content, buffer_text(&reading->page));
    durable_append_control_event(&opening,
                                 &(struct durable_control){
                                     .offset = reading->reader.offset,
                                     .cursor = durable_next_cursor(reading->read.cursor),
                                     .is_up_to_date = durable_reader_is_at_tail(&reading->reader),
                                     .is_closed = reaches_close(reading),
                                 });
    subscribe_after_page(reading, &durable_sse_encoder);
    reading->subscriber.opening = buffer_text(&opening);
    reading->subscriber.must_retry = opening.failed || reading->page.failed;
    if (is_over)
        exchange_respond(reading->exchange, &head.http);
    else
        exchange_open_stream(reading->exchange, &head.http, &reading->subscriber);
    buffer_free(&opening);
}

static void refuse(const struct reading *reading, enum error_code code, const char *message)
{
    struct error error;
    error_set(&error, code, "%s", message);
    durable_refuse(reading->exchange, &error, TEXT_ABSENT);
}

/* The request is handled again afterwards, and `now` must then still mean the present tail. */
static void hold(struct reading *reading)
{
    struct exchange *exchange = reading->exchange;
    struct request request = *reading->request;
    struct buffer query = {0};
    char offset[DURABLE_OFFSET_BYTES];
    buffer_printf(&query, "live=long-poll&offset=%.*s",
                  TEXT_FORMAT(durable_offset_format(reading->start, offset)));
    if (reading->read.cursor > 0)
        buffer_printf(&query, "&cursor=%" PRIu64, reading->read.cursor);
    struct text token = reading->target.token;
    for (size_t i = 0; token.bytes && i < token.length; i++)
        buffer_printf(&query, "%s%%%02x", i == 0 ? "&token=" : "", (uint8_t)token.bytes[i]);
    request.query = buffer_text(&query);
    request.target = TEXT(""); /* only its path and query are read again */
    subscribe_after_page(reading, &durable_poll_encoder);
    if (query.failed ||
        !exchange_hold(exchange, &request, &reading->subscriber,
                       exchange->worker->config->durable_streams.long_poll_timeout_ms))
        refuse(reading, ERROR_UNAVAILABLE, "out of memory");
    buffer_free(&query);
}

static void answer(struct reading *reading)
{
    enum durable_mode mode = reading->read.mode;
    enum end_reason held = reading->exchange->hold_ended;
    bool would_wait = mode == MODE_LONG_POLL && !has_records(reading) && !reaches_close(reading);
    durable_note_read(reading->exchange->worker, &reading->reader, mode == MODE_SSE || would_wait);
    if (mode == MODE_SSE)
        answer_with_events(reading);
    else if (would_wait && held == REASON_NONE)
        hold(reading);
    else if (would_wait && held == REASON_OVERLOADED)
        refuse(reading, ERROR_UNAVAILABLE, "a limit on streams was reached; try again");
    else
        answer_page(reading);
}

static void answer_failure(struct reading *reading, enum durable_result result)
{
    if (result == DURABLE_GONE)
        refuse(reading, ERROR_GONE,
               "the records at this offset are gone, or belong to an earlier stream of this name");
    else if (result == DURABLE_RETRY || exchange_may_be_behind(reading->exchange)) {
        if (!exchange_retry_soon(reading->exchange, reading->request))
            refuse(reading, ERROR_UNAVAILABLE,
                   result == DURABLE_RETRY ? "the history cannot be read just now; try again"
                                           : "this node is behind its cluster; try again");
    } else if (log_reader_lacks_kept_events(reading->reader.log))
        refuse(reading, ERROR_UNAVAILABLE,
               "this node has missed records of its cluster, so the stream or the offset may "
               "exist; try another node");
    else if (result == DURABLE_MISSING)
        refuse(reading, ERROR_NOT_FOUND, "no such stream");
    else
        refuse(reading, ERROR_BAD_REQUEST, "offset: the stream has not come that far");
}

static void read_and_answer(struct reading *reading)
{
    struct durable_reader *reader = &reading->reader;
    log_tail_prepare_durable(reading->exchange->worker->log_tail, reading->target.name, reader);
    reading->committed = log_reader_committed(reader->log);
    enum durable_result result = durable_reader_open(reader);
    if (result != DURABLE_OK) {
        answer_failure(reading, result);
    } else if (reader->view.state.flags & DURABLE_DELETED) {
        refuse(reading, ERROR_GONE, "the stream was deleted");
    } else if (reading->read.mode == MODE_HEAD) {
        answer_head(reading);
    } else {
        reading->content = durable_content_of(reader->view.state.content_type);
        result = read_page(reading);
        if (result == DURABLE_OK)
            answer(reading);
        else
            answer_failure(reading, result);
    }
}

/* Returns false if it has refused the request, or is asking the application about it. */
static bool authorize(struct reading *reading)
{
    struct exchange *exchange = reading->exchange;
    const struct request *request = reading->request;
    struct subscriber *subscriber = &reading->subscriber;
    struct auth *auth = exchange->worker->auth;
    uint64_t wall_ms = clock_wall_ms();
    struct text token = auth_find_token(auth, request, reading->target.token, wall_ms);
    const struct claims *claims;
    struct error error;
    exchange_note_topics(exchange, &reading->target.name, 1);
    subscriber->options = (struct subscribe_options){&reading->target.name, .selector_count = 1};
    if (!auth_check_subscriber(auth, token, exchange->auth_answer, &subscriber->options, wall_ms,
                               &claims, &error)) {
        if (error.code != ERROR_UNAUTHORIZED ||
            !auth_can_ask_application(exchange, request, reading->target.token))
            durable_refuse(exchange, &error, token);
        else if (!auth_ask_application(exchange, request, &reading->target.name, 1))
            refuse(reading, ERROR_UNAVAILABLE, "out of memory");
        return false;
    }
    subscriber->ungranted_selectors = auth_ungranted_selectors(claims, &subscriber->options);
    if (claims) {
        subscriber->subject = claims->subject;
        subscriber->expires_ms = claims->expires_ms;
    }
    return true;
}

static void on_head(struct exchange *exchange, const struct request *request)
{
    struct reading reading = {.exchange = exchange, .request = request};
    const struct config *config = exchange->worker->config;
    struct error error;
    if (!durable_parse_target(config, request, &reading.target, &error) ||
        !durable_parse_read(request, &reading.target, &reading.read, &error))
        durable_refuse(exchange, &error, TEXT_ABSENT);
    else if (authorize(&reading))
        read_and_answer(&reading);
    form_free(&reading.target.form);
    buffer_free(&reading.page);
}

const struct handler durable_read_handler = {
    .match = durable_match_path,
    .methods = "GET, HEAD",
    .head = on_head,
    .opens_streams = true,
    .sends_heads_unchanged = true,
};
