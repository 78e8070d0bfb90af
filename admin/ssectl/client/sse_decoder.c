/* Collects the fields of a text/event-stream into events. */
#include "admin/ssectl/client/sse_decode.h"

#include "base/config/config.h"

#include <stdio.h>

/* In a JSON envelope, one byte of data can take six bytes as an escape. */
#define MAX_EVENT_BYTES ((size_t)CONFIG_MAX_EVENT_BYTES * 7)

bool events_feed(struct events *events, struct text bytes)
{
    lines_append(&events->input, bytes);
    return !events->input.bytes.failed && !events->data.failed && !events->name.failed &&
           lines_waiting(&events->input) + events->data.length <= MAX_EVENT_BYTES;
}

static void take_field(struct events *events, struct text line)
{
    struct text name, value = line;
    if (!text_split(&value, ':', &name))
        return;
    if (text_starts_with(value, TEXT(" ")))
        value = text_skip(value, 1);

    uint64_t ms;
    if (text_equals(name, TEXT("data"))) {
        buffer_append(&events->data, "\n", events->has_data);
        buffer_append_text(&events->data, value);
        events->has_data = true;
    } else if (text_equals(name, TEXT("event"))) {
        events->name.length = 0;
        buffer_append_text(&events->name, value);
    } else if (text_equals(name, TEXT("id")) && text_is_printable(value)) {
        (void)snprintf(events->pending_id, sizeof events->pending_id, "%.*s", TEXT_FORMAT(value));
    } else if (text_equals(name, TEXT("retry")) && text_to_u64(value, &ms)) {
        events->retry_ms = ms;
    }
}

static void start_event(struct events *events)
{
    events->name.length = events->data.length = 0;
    events->has_data = events->delivered = false;
    events->pending_id[0] = '\0';
}

bool events_next(struct events *events)
{
    if (events->delivered)
        start_event(events);
    struct text line;
    while (lines_take(&events->input, &line)) {
        if (line.length > 0) {
            take_field(events, line);
            continue;
        }
        if (events->data.failed || events->name.failed)
            return false;
        /* Record the id only once the event is complete, so that a reconnect asks again for an
         * event that was cut short. */
        if (events->pending_id[0])
            memcpy(events->last_id, events->pending_id, sizeof events->last_id);
        if (events->has_data) {
            events->delivered = true;
            return true;
        }
        start_event(events);
    }
    return false;
}

void events_reset(struct events *events)
{
    start_event(events);
    buffer_free(&events->name);
    buffer_free(&events->data);
    buffer_free(&events->input.bytes);
    events->input = (struct lines){0};
}
