/* Writes the control events of /events: broker.open, broker.gap, broker.caught_up, broker.deleted,
 * broker.ping and broker.bye. One more, broker.end, is stored in the log as the entry that ends a
 * topic. */
#include "worker/api/events/encoder.h"

#include "base/model/sse_encode.h"
#include "worker/api/events/json_envelope.h"
#include "worker/api/events/presence_events.h"

/* Appends an event whose data is a JSON object with one string member. */
static void append_control(struct buffer *out, struct text name, struct text key, struct text value,
                           struct text id)
{
    struct buffer data = {0};
    buffer_append_text(&data, TEXT("{\""));
    buffer_append_text(&data, key);
    buffer_append_text(&data, TEXT("\":"));
    buffer_append_json(&data, value);
    buffer_append_text(&data, TEXT("}"));
    sse_append_event(out, name, buffer_text(&data), id);
    out->failed |= data.failed;
    buffer_free(&data);
}

/* Clients keep the last retry time that they were sent. Each opening therefore sets it again, to
 * undo the jitter that came with the end of the previous stream. */
static void open_plain(const struct encoder *encoder, const struct encoder_opening *opening,
                       struct buffer *out)
{
    (void)encoder;
    sse_append_retry(out, opening->retry_ms);
}

static void open_control(const struct encoder *encoder, const struct encoder_opening *opening,
                         struct buffer *out)
{
    open_plain(encoder, opening, out);
    append_control(out, TEXT("broker.open"), TEXT("stream"), opening->stream_id, opening->id);
}

static bool event_in_envelope(const struct encoder *encoder, const struct encoder_event *event,
                              struct buffer *out)
{
    (void)encoder;
    if (event->entry->is_end)
        return encoder_copy_stored(event, out);
    return json_envelope_append(out, event->entry->wire, event->topic, event->room,
                                event->progress);
}

static void gap_control(const struct encoder *encoder, enum gap_kind kind, struct text id,
                        struct buffer *out)
{
    (void)encoder;
    static const char *const data[] = {
        [GAP_EVICTED] = "{\"reason\":\"evicted\",\"certain\":true}",
        [GAP_MAYBE_EVICTED] = "{\"reason\":\"evicted\",\"certain\":false}",
        [GAP_UNKNOWN_CURSOR] = "{\"reason\":\"unknown_cursor\",\"certain\":false}",
    };
    sse_append_event(out, TEXT("broker.gap"), text_from(data[kind]), id);
}

static void caught_up_control(const struct encoder *encoder, bool is_complete, struct text id,
                              struct buffer *out)
{
    (void)encoder;
    struct text data = is_complete ? TEXT("{\"complete\":true}") : TEXT("{\"complete\":false}");
    sse_append_event(out, TEXT("broker.caught_up"), data, id);
}

static void deleted_control(const struct encoder *encoder, struct text selector, struct text id,
                            struct buffer *out)
{
    (void)encoder;
    append_control(out, TEXT("broker.deleted"), TEXT("topic"), selector, id);
}

/* Nothing is added to a finished stream, whose last event is the end of its last topic. */
static void end_plain(const struct encoder *encoder, const struct encoder_ending *ending,
                      struct buffer *out)
{
    (void)encoder;
    if (ending->reason != REASON_FINISHED)
        sse_append_retry(out, ending->retry_ms);
}

static void end_control(const struct encoder *encoder, const struct encoder_ending *ending,
                        struct buffer *out)
{
    end_plain(encoder, ending, out);
    if (ending->reason != REASON_FINISHED)
        append_control(out, TEXT("broker.bye"), TEXT("reason"),
                       text_from(reason_name(ending->reason)), ending->id);
}

static void heartbeat_comment(const struct encoder *encoder, struct text id, bool id_is_new,
                              struct buffer *out)
{
    (void)encoder, (void)id, (void)id_is_new;
    buffer_append_text(out, TEXT(SSE_HEARTBEAT));
}

static void heartbeat_ping(const struct encoder *encoder, struct text id, bool id_is_new,
                           struct buffer *out)
{
    (void)encoder, (void)id_is_new;
    sse_append_event(out, TEXT("broker.ping"), TEXT("{}"), id);
}

/* A comment cannot carry an id, so broker.ping is sent when it moves the client's cursor on. */
static void heartbeat_control(const struct encoder *encoder, struct text id, bool id_is_new,
                              struct buffer *out)
{
    (id_is_new ? heartbeat_ping : heartbeat_comment)(encoder, id, id_is_new, out);
}

#define PLAIN .open = open_plain, .end = end_plain
#define CONTROL                                                               \
    .open = open_control, .gap = gap_control, .caught_up = caught_up_control, \
    .deleted = deleted_control, .presence = presence_events_snapshot,         \
    .presence_change = presence_events_change, .end = end_control, .sends_topic_ends = true
#define ENVELOPE .event = event_in_envelope, .shares_batches = true

const struct encoder *events_encoder(struct events_format format)
{
    /* Each array is indexed by format.envelope. */
    static const struct encoder plain[] = {
        {PLAIN, .heartbeat = heartbeat_comment},
        {PLAIN, .heartbeat = heartbeat_comment, ENVELOPE},
    };
    static const struct encoder control[] = {
        {CONTROL, .heartbeat = heartbeat_control},
        {CONTROL, .heartbeat = heartbeat_control, ENVELOPE},
    };
    static const struct encoder pinging[] = {
        {CONTROL, .heartbeat = heartbeat_ping},
        {CONTROL, .heartbeat = heartbeat_ping, ENVELOPE},
    };
    if (!format.control)
        return &plain[format.envelope];
    return format.ping_events ? &pinging[format.envelope] : &control[format.envelope];
}
