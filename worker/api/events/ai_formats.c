/* Events are sent as they are stored. The formats differ only in their error chunk. */
#include "worker/api/events/ai_formats.h"

#include "base/model/sse_encode.h"
#include "shm/log/record.h"

struct ai_encoder {
    struct encoder encoder;
    /* An error chunk is `before`, the message, and `after`. */
    const char *before, *after;
};

/* `code` and `cause` must need no escapes in JSON. */
static void append_error(const struct encoder *encoder, const char *code, const char *cause,
                         struct buffer *out)
{
    const struct ai_encoder *format = (const struct ai_encoder *)encoder;
    buffer_printf(out, "%s\"The answer is incomplete (%s): %s\"%s\n\n", format->before, code, cause,
                  format->after);
}

/* The SDKs parse the data of every event as JSON, and throw if there is none. */
static bool has_data(struct text wire)
{
    for (struct text line; text_split(&wire, '\n', &line);) {
        if (text_starts_with(line, TEXT("data: ")) && line.length > strlen("data: "))
            return true;
    }
    return false;
}

static bool write_entry(const struct encoder *encoder, const struct encoder_event *event,
                        struct buffer *out)
{
    const struct log_entry *entry = event->entry;
    if (!entry->is_end)
        return (*event->progress == 0 && !has_data(entry->wire)) || encoder_copy_stored(event, out);
    if (!record_is_abandoned_end(entry->record))
        return true;
    if (event->room < ENCODER_GAP_MAX_BYTES)
        return false;
    append_error(encoder, "abandoned", "its producer stopped before the end", out);
    return true;
}

static void write_opening(const struct encoder *encoder, const struct encoder_opening *opening,
                          struct buffer *out)
{
    (void)encoder, (void)opening;
    /* Some proxies hold a response's head back until the body begins. */
    buffer_append_text(out, TEXT(SSE_HEARTBEAT));
}

static void write_gap(const struct encoder *encoder, enum gap_kind kind, struct text id,
                      struct buffer *out)
{
    (void)kind, (void)id;
    append_error(encoder, "gap", "a part of it is no longer stored", out);
}

static void write_deletion(const struct encoder *encoder, struct text selector, struct text id,
                           struct buffer *out)
{
    (void)selector, (void)id;
    append_error(encoder, "deleted", "it was deleted", out);
}

static void write_end(const struct encoder *encoder, const struct encoder_ending *ending,
                      struct buffer *out)
{
    /* An interrupted stream has already had the error for its gap or deletion. */
    if (ending->reason != REASON_FINISHED && ending->reason != REASON_INTERRUPTED)
        append_error(encoder, reason_name(ending->reason),
                     "the broker ended the stream; request it again", out);
}

static void write_heartbeat(const struct encoder *encoder, struct text id, bool id_is_new,
                            struct buffer *out)
{
    (void)encoder, (void)id, (void)id_is_new;
    buffer_append_text(out, TEXT(SSE_HEARTBEAT));
}

#define AI_ENCODER                                                                                \
    {                                                                                             \
        .open = write_opening, .event = write_entry, .gap = write_gap, .deleted = write_deletion, \
        .end = write_end, .heartbeat = write_heartbeat, .sends_topic_ends = true,                 \
        .needs_whole_topics = true                                                                \
    }

const struct encoder *ai_format_encoder(enum ai_format format)
{
    static const struct ai_encoder encoders[] = {
        [AI_FORMAT_AI_SDK] = {AI_ENCODER, "data: {\"type\":\"error\",\"errorText\":", "}"},
        [AI_FORMAT_OPENAI] = {AI_ENCODER,
                              "data: {\"error\":{\"type\":\"server_error\",\"message\":", "}}"},
        [AI_FORMAT_ANTHROPIC] = {AI_ENCODER,
                                 "event: error\ndata: {\"type\":\"error\",\"error\":{\"type\":"
                                 "\"api_error\",\"message\":",
                                 "}}"},
    };
    return &encoders[format].encoder;
}
