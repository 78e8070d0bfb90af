/* Writes a durable stream's records as events. Each record carries the stream's state, so the
 * encoder needs none of its own, and all readers of a stream share one batch.
 *
 * The conformance suite requires this spelling: a space after "event:", and none after "data:". */
#include "worker/api/durable/encoder.h"

#include "base/model/sse_encode.h"
#include "shm/topics/topic_reader.h"
#include "worker/api/durable/response.h"

#define DATA_HEAD "event: data\ndata:"
#define LINE_BREAK "\ndata:"
/* The most that one byte of text becomes: a line break, or a space with another before it. */
#define LONGEST_BYTE (sizeof LINE_BREAK - 1)
/* Room for the start of a split character, the end of a data event, and a control event. */
#define TAIL_BYTES 224

static bool is_line_break(char byte)
{
    return byte == '\n' || byte == '\r';
}

/* Appends text from `at` on, within `room`, and returns how far it got. Every line break starts a
 * new field, so that content cannot forge an event. `starts_line` is about the text's first byte.
 */
static size_t append_lines(struct buffer *out, struct text text, bool starts_line, size_t at,
                           size_t room)
{
    while (at < text.length && room >= LONGEST_BYTE) {
        const char *rest = text.bytes + at;
        size_t before = out->length, length = 1;
        if (is_line_break(*rest)) {
            if (*rest == '\r' || at == 0 || rest[-1] != '\r')
                buffer_append_text(out, TEXT(LINE_BREAK));
        } else {
            /* A parser drops the first space of a field. */
            if (*rest == ' ' && (at == 0 ? starts_line : is_line_break(rest[-1])))
                buffer_append_text(out, TEXT(" "));
            while (at + length < text.length && length + 1 < room && !is_line_break(rest[length]))
                length++;
            buffer_append(out, rest, length);
        }
        at += length;
        room -= out->length - before;
    }
    return at;
}

/* The same for base64, which can be cut after any three bytes. */
static size_t append_base64(struct buffer *out, struct text bytes, size_t at, size_t room)
{
    size_t length = min_u64(bytes.length - at, room / 4 * 3);
    durable_append_base64(out, (struct text){bytes.bytes + at, length});
    return at + length;
}

void durable_append_data_event(struct buffer *out, enum durable_content content, struct text body)
{
    buffer_append_text(out, TEXT(DATA_HEAD));
    if (content == CONTENT_BINARY)
        durable_append_base64(out, body);
    else
        append_lines(out, body, true, 0, SIZE_MAX);
    buffer_append_text(out, TEXT("\n\n"));
}

/* The id lets a plain EventSource resume. */
void durable_append_control_event(struct buffer *out, const struct durable_control *control)
{
    char bytes[DURABLE_OFFSET_BYTES];
    struct text offset = durable_offset_format(control->offset, bytes);
    buffer_append_text(out, TEXT("event: control\ndata:{\"streamNextOffset\":\""));
    buffer_append_text(out, offset);
    if (!control->is_closed) {
        buffer_append_text(out, TEXT("\",\"streamCursor\":\""));
        buffer_append_decimal(out, control->cursor);
    }
    buffer_append_text(out, control->is_up_to_date ? TEXT("\",\"upToDate\":true") : TEXT("\""));
    if (control->is_closed)
        buffer_append_text(out, TEXT(",\"streamClosed\":true"));
    buffer_append_text(out, TEXT("}\nid: "));
    buffer_append_text(out, offset);
    buffer_append_text(out, TEXT("\n\n"));
}

/* Appends the data event, as far as it fits with room to spare for the control event. *progress is
 * one more than the number of the record's bytes that are written. */
static bool append_record(const struct encoder_event *event, const struct durable_state *state,
                          struct buffer *out)
{
    enum durable_content content = durable_content_of(state->content_type);
    bool is_json = content == CONTENT_JSON;
    struct event_text text = durable_event_text(&state->split, event->entry->wire);
    struct text body = is_json ? durable_json_messages(text.body) : text.body;
    if (event->room < sizeof DATA_HEAD + TAIL_BYTES)
        return false;
    size_t room = event->room - sizeof DATA_HEAD - TAIL_BYTES;
    if (*event->progress == 0) {
        buffer_append_text(out, is_json ? TEXT(DATA_HEAD "[") : TEXT(DATA_HEAD));
        buffer_append_text(out, text.head);
        *event->progress = 1;
    }
    size_t at = *event->progress - 1;
    *event->progress =
        1 + (content == CONTENT_BINARY ? append_base64(out, body, at, room)
                                       : append_lines(out, body, text.head.length == 0, at, room));
    if (*event->progress <= body.length)
        return false;
    buffer_append_text(out, is_json ? TEXT("]\n\n") : TEXT("\n\n"));
    return true;
}

/* If the index cannot say, a client had better stop waiting for more. */
static bool is_newest(const struct encoder_event *event)
{
    struct topic_row row;
    return topic_reader_row(event->topics, event->topic, &row) != INDEX_OK ||
           row.last_event <= event->entry->position;
}

static bool append_entry(const struct encoder *encoder, const struct encoder_event *event,
                         struct buffer *out)
{
    (void)encoder;
    struct durable_state state;
    bool is_end = event->entry->is_end;
    if (!durable_state_decode(event->entry->record->settings, &state) ||
        (is_end && (state.flags & DURABLE_CLOSED_WITH_DATA)))
        return true;
    if (is_end ? event->room < TAIL_BYTES : !append_record(event, &state, out))
        return false;
    bool is_closed = state.flags & DURABLE_CLOSED;
    durable_append_control_event(out, &(struct durable_control){
                                          .offset = state.tail,
                                          .cursor = durable_next_cursor(0),
                                          .is_up_to_date = is_closed || is_newest(event),
                                          .is_closed = is_closed,
                                      });
    return true;
}

/* The handler writes the first events itself, and the protocol has none for the end. */
static void open_silently(const struct encoder *encoder, const struct encoder_opening *opening,
                          struct buffer *out)
{
    (void)encoder, (void)opening, (void)out;
}

static void end_silently(const struct encoder *encoder, const struct encoder_ending *ending,
                         struct buffer *out)
{
    (void)encoder, (void)ending, (void)out;
}

static void heartbeat(const struct encoder *encoder, struct text id, bool id_is_new,
                      struct buffer *out)
{
    (void)id, (void)id_is_new;
    if (encoder->stops != STOPS_AT_ANYTHING)
        buffer_append_text(out, TEXT(SSE_HEARTBEAT));
}

#define SHARED                                                                                    \
    .open = open_silently, .end = end_silently, .heartbeat = heartbeat, .sends_topic_ends = true, \
    .takes_raw_records = true

/* After a loss or a deletion the client reconnects, and the status then tells it what happened. */
const struct encoder durable_sse_encoder = {SHARED, .event = append_entry, .shares_batches = true,
                                            .stops = STOPS_AT_LOSS};
const struct encoder durable_poll_encoder = {SHARED, .stops = STOPS_AT_ANYTHING};
