/* Decoders ignore bytes after the last field that they know. A later release can therefore add
 * fields while its nodes run in the same cluster as these. */
#include "broker/cluster/entry_codec.h"

#include "base/config/config.h"
#include "base/model/publication.h"
#include "base/util/binary_codec.h"

#include <inttypes.h>
#include <stdio.h>

bool cluster_id_parse(struct text text, struct event_id *out)
{
    struct text epoch;
    return text_split(&text, '-', &epoch) && text_to_u64(epoch, &out->epoch) &&
           text_to_u64(text, &out->number) && out->epoch >= FIRST_CLUSTER_EPOCH;
}

struct text cluster_id_format(struct event_id id, char out[REDIS_ID_TEXT_BYTES])
{
    (void)snprintf(out, REDIS_ID_TEXT_BYTES, "%" PRIu64 "-%" PRIu64, id.epoch, id.number);
    return text_from(out);
}

void cluster_encode_event(struct buffer *out, const struct record *record, struct text name,
                          struct text data)
{
    binary_put_text(out, record->topics);
    binary_put_text(out, name);
    binary_put_text(out, record->key);
    binary_put_u64(out, record->digest);
    binary_put_u64(out, record->duration_ms);
    binary_put_text(out, data);
}

static bool are_topics(struct text joined)
{
    size_t count = 0;
    for (struct text topic; text_split(&joined, '\n', &topic); count++)
        if (topic_error(topic))
            return false;
    return count > 0 && count <= SELECTORS_MAX;
}

bool cluster_decode_event(struct text body, struct record *record, struct text *name,
                          struct text *data)
{
    struct binary_reader reader = {.rest = body};
    record->topics = binary_get_text(&reader);
    *name = binary_get_text(&reader);
    record->key = binary_get_text(&reader);
    record->digest = binary_get_u64(&reader);
    record->duration_ms = binary_get_u64(&reader);
    *data = binary_get_text(&reader);
    return !reader.failed && are_topics(record->topics) &&
           name->length <= PUBLICATION_NAME_MAX_BYTES && text_is_printable(*name) &&
           record->key.length <= PUBLICATION_NAME_MAX_BYTES &&
           data->length <= CONFIG_MAX_EVENT_BYTES && text_is_utf8(*data);
}

void cluster_encode_revocation(struct buffer *out, uint64_t node_id,
                               const struct revocation *revocation)
{
    binary_put_u64(out, node_id);
    binary_put_text(out, revocation->subject);
    binary_put_u64(out, revocation->issued_by_us / 1000000);
    binary_put_u64(out, revocation->until_ms);
    /* Release 1.0.0 neither writes nor reads the microseconds. */
    binary_put_u32(out, revocation->issued_by_us % 1000000);
}

bool cluster_decode_revocation(struct text body, uint64_t *node_id, struct revocation *out)
{
    struct binary_reader reader = {.rest = body};
    *node_id = binary_get_u64(&reader);
    out->subject = binary_get_text(&reader);
    out->issued_by_us = binary_get_u64(&reader) * 1000000;
    out->until_ms = binary_get_u64(&reader);
    out->issued_by_us +=
        reader.rest.length > 0 ? binary_get_u32(&reader) : REVOCATION_WHOLE_SECOND_US;
    return !reader.failed && out->subject.bytes;
}

void cluster_encode_close(struct buffer *out, uint64_t node_id, const struct stream_filter *filter)
{
    binary_put_u64(out, node_id);
    binary_put_text(out, filter->topic);
    binary_put_text(out, filter->subject);
}

bool cluster_decode_close(struct text body, uint64_t *node_id, struct stream_filter *out)
{
    struct binary_reader reader = {.rest = body};
    *out = (struct stream_filter){0};
    *node_id = binary_get_u64(&reader);
    out->topic = binary_get_text(&reader);
    out->subject = binary_get_text(&reader);
    return !reader.failed && (out->topic.bytes || out->subject.bytes);
}
