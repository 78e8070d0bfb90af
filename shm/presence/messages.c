/* Encodes and decodes a member, and says which topics have members. */
#include "shm/presence/messages.h"

#include "base/model/topic.h"

void presence_member_put(struct buffer *out, const struct presence_member *member)
{
    binary_put_text(out, member->topic);
    binary_put_text(out, member->subject);
    binary_put_text(out, member->info);
    binary_put_u32(out, member->streams);
}

bool presence_member_get(struct binary_reader *reader, struct presence_member *out)
{
    if (reader->rest.length == 0)
        return false;
    out->topic = binary_get_text(reader);
    out->subject = binary_get_text(reader);
    out->info = binary_get_text(reader);
    out->streams = binary_get_u32(reader);
    reader->failed |= out->subject.length == 0 || out->info.length > PRESENCE_INFO_MAX_BYTES;
    return !reader->failed;
}

void presence_member_append_json(struct buffer *out, const struct presence_member *member)
{
    buffer_append_text(out, TEXT("\"subject\":"));
    buffer_append_json(out, member->subject);
    buffer_append_text(out, TEXT(",\"info\":"));
    buffer_append_text(out, member->info.length > 0 ? member->info : TEXT("null"));
}

bool presence_is_tracked(const struct config *config, struct text selector)
{
    return config_texts_cover(config->presence.topics, selector) && !selector_is_wildcard(selector);
}
