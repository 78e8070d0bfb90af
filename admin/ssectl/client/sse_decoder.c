/* Collects the fields of a text/event-stream into events. */
#include "admin/ssectl/client/sse_decoder.h"

#include "base/config/config.h"

#include <stdio.h>

/* In a JSON envelope, one byte of data can take six bytes as an escape. */
#define MAX_EVENT_BYTES ((size_t)CONFIG_MAX_EVENT_BYTES * 7)

bool sse_decoder_feed(struct sse_decoder *decoder, struct text bytes)
{
    line_reader_append(&decoder->input, bytes);
    return !decoder->input.bytes.failed && !decoder->data.failed && !decoder->name.failed &&
           line_reader_buffered(&decoder->input) + decoder->data.length <= MAX_EVENT_BYTES;
}

static void parse_field(struct sse_decoder *decoder, struct text line)
{
    struct text name, value = line;
    if (!text_split(&value, ':', &name))
        return;
    if (text_starts_with(value, TEXT(" ")))
        value = text_skip(value, 1);

    uint64_t ms;
    if (text_equals(name, TEXT("data"))) {
        buffer_append(&decoder->data, "\n", decoder->has_data);
        buffer_append_text(&decoder->data, value);
        decoder->has_data = true;
    } else if (text_equals(name, TEXT("event"))) {
        decoder->name.length = 0;
        buffer_append_text(&decoder->name, value);
    } else if (text_equals(name, TEXT("id")) && text_is_printable(value)) {
        (void)snprintf(decoder->pending_id, sizeof decoder->pending_id, "%.*s", TEXT_FORMAT(value));
    } else if (text_equals(name, TEXT("retry")) && text_to_u64(value, &ms)) {
        decoder->retry_ms = ms;
    }
}

static void start_event(struct sse_decoder *decoder)
{
    decoder->name.length = decoder->data.length = 0;
    decoder->has_data = decoder->delivered = false;
    decoder->pending_id[0] = '\0';
}

bool sse_decoder_next(struct sse_decoder *decoder)
{
    if (decoder->delivered)
        start_event(decoder);
    struct text line;
    while (line_reader_take(&decoder->input, &line)) {
        if (line.length > 0) {
            parse_field(decoder, line);
            continue;
        }
        if (decoder->data.failed || decoder->name.failed)
            return false;
        /* Record the id only once the event is complete, so that a reconnect asks again for an
         * event that was cut short. */
        if (decoder->pending_id[0])
            memcpy(decoder->last_id, decoder->pending_id, sizeof decoder->last_id);
        if (decoder->has_data) {
            decoder->delivered = true;
            return true;
        }
        start_event(decoder);
    }
    return false;
}

void sse_decoder_reset(struct sse_decoder *decoder)
{
    start_event(decoder);
    buffer_free(&decoder->name);
    buffer_free(&decoder->data);
    buffer_free(&decoder->input.bytes);
    decoder->input = (struct line_reader){0};
}
