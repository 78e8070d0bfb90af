/* The events have no id, because they are not in the log. Their JSON has no line break, and so is
 * written straight into one data field. */
#include "worker/api/events/presence_events.h"

void presence_events_snapshot(const struct encoder *encoder,
                              const struct encoder_presence *snapshot, struct buffer *out)
{
    (void)encoder;
    buffer_append_text(out, TEXT("event: broker.presence\ndata: {\"topic\":"));
    buffer_append_json(out, snapshot->topic);
    buffer_append_text(out, TEXT(",\"count\":"));
    buffer_append_decimal(out, snapshot->count);
    buffer_append_text(out, TEXT(",\"members\":["));
    for (size_t i = 0; i < snapshot->listed; i++) {
        buffer_append_text(out, i > 0 ? TEXT(",{") : TEXT("{"));
        presence_member_append_json(out, &snapshot->members[i]);
        buffer_append_text(out, TEXT("}"));
    }
    buffer_append_text(out, TEXT("]}\n\n"));
}

void presence_events_change(const struct encoder *encoder, bool has_joined,
                            const struct presence_member *member, struct buffer *out)
{
    (void)encoder;
    buffer_append_text(out, has_joined ? TEXT("event: broker.join") : TEXT("event: broker.leave"));
    buffer_append_text(out, TEXT("\ndata: {\"topic\":"));
    buffer_append_json(out, member->topic);
    buffer_append_text(out, TEXT(","));
    presence_member_append_json(out, member);
    buffer_append_text(out, TEXT("}\n\n"));
}
