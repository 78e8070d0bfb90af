/* An update is the stored event with its own retry field and id. The stream sets no retry time by
 * itself, because that would override the one that a publisher chose. */
#include "worker/api/mercure/encoder.h"

#include "base/model/sse_encode.h"
#include "worker/api/mercure/cursor.h"

/* Some proxies hold back a response's head until the first byte of its body. */
static void open_stream(const struct encoder *encoder, const struct encoder_opening *opening,
                        struct buffer *out)
{
    (void)encoder, (void)opening;
    buffer_append_text(out, TEXT(SSE_HEARTBEAT));
}

/* Appends the pieces from *event->progress on, as far as there is room. */
static bool append_pieces(const struct text *pieces, size_t count,
                          const struct encoder_event *event, struct buffer *out)
{
    size_t skip = *event->progress, room = event->room;
    for (size_t i = 0; i < count; i++) {
        size_t skipped = min_u64(skip, pieces[i].length);
        struct text rest = text_skip(pieces[i], skipped);
        size_t length = min_u64(rest.length, room);
        buffer_append(out, rest.bytes, length);
        *event->progress += length;
        if (length < rest.length)
            return false;
        skip -= skipped;
        room -= length;
    }
    return true;
}

static bool write_update(const struct encoder *encoder, const struct encoder_event *event,
                         struct buffer *out)
{
    (void)encoder;
    const struct record *record = event->entry->record;
    /* A stored event ends in "id: ID" and two line feeds, and an event id has no space. */
    struct text wire = event->entry->wire;
    const char *space = wire.length > 0 ? memrchr(wire.bytes, ' ', wire.length) : NULL;
    size_t id_start = space ? (size_t)(space + 1 - wire.bytes) : 0;
    bool has_retry = record->retry.bytes, has_id = record->publisher_id.bytes;
    const struct text pieces[] = {
        has_retry ? TEXT("retry: ") : TEXT(""),
        has_retry ? record->retry : TEXT(""),
        has_retry ? TEXT("\n") : TEXT(""),
        {wire.bytes, id_start},
        has_id ? record->publisher_id : TEXT(EVENT_ID_URN_PREFIX),
        has_id ? TEXT("\n\n") : text_skip(wire, id_start),
    };
    return append_pieces(pieces, COUNT_OF(pieces), event, out);
}

/* The protocol has no event for a gap or an end. A comment at least shows them to someone who is
 * looking at the stream, and lets the broker count the gap. */
static void write_gap(const struct encoder *encoder, enum gap_kind kind, struct text id,
                      struct buffer *out)
{
    (void)encoder, (void)kind, (void)id;
    buffer_append_text(out, TEXT(": gap\n"));
}

static void write_end(const struct encoder *encoder, const struct encoder_ending *ending,
                      struct buffer *out)
{
    (void)encoder;
    buffer_printf(out, ": %s\n", reason_name(ending->reason));
}

static void write_heartbeat(const struct encoder *encoder, struct text id, bool id_is_new,
                            struct buffer *out)
{
    (void)encoder, (void)id, (void)id_is_new;
    buffer_append_text(out, TEXT(SSE_HEARTBEAT));
}

const struct encoder mercure_encoder = {
    .open = open_stream,
    .event = write_update,
    .gap = write_gap,
    .end = write_end,
    .heartbeat = write_heartbeat,
    .outlives_topics = true,
    .shares_batches = true,
};
