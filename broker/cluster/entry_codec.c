/* Format 1 is what release 1 reads. It ignores bytes after a body's last field, and skips a kind
 * that it does not know in silence. So whatever it must not misread goes in an entry of the kind
 * "event" whose first field, the topics, is absent: release 1 cannot decode that, and reports a
 * gap. */
#include "broker/cluster/entry_codec.h"

#include "base/config/config.h"
#include "base/model/durable/request.h"
#include "base/model/publication.h"
#include "base/util/binary_codec.h"
#include "broker/cluster/redis/protocol.h"

#include <inttypes.h>
#include <stdio.h>

/* The flags of a format 2 body. */
enum {
    FLAG_FIRST = 1,
    FLAG_PRIVATE = 4,
    FLAG_CREATES = 16,
    FLAG_PUBLIC = 32,
    FLAG_DURABLE = 64, /* the settings and the producer follow the data */
    KNOWN_FLAGS = FLAG_DURABLE | FLAG_PRIVATE | FLAG_PUBLIC | FLAG_CREATES | FLAG_FIRST,
};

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

bool cluster_take_entry(struct text *reply, struct stream_entry *out)
{
    struct text rest = *reply, id, fields[6], other;
    uint64_t count;
    *out = (struct stream_entry){0};
    if (!redis_take_array(&rest, &count) || count != 2 || !redis_take_string(&rest, &id) ||
        !cluster_id_parse(id, &out->id) || !redis_take_array(&rest, &count))
        return false;
    for (uint64_t i = 0; i < count; i++)
        if (!redis_take_string(&rest, i < COUNT_OF(fields) ? &fields[i] : &other))
            return false;
    /* The fields are "kind", KIND, "time", TIME, "body", BODY. */
    uint64_t time_us;
    if (count >= COUNT_OF(fields) && text_to_u64(fields[3], &time_us))
        *out = (struct stream_entry){out->id, time_us, fields[1], fields[5]};
    *reply = rest;
    return true;
}

struct text cluster_encode_record(struct buffer *out, const struct new_record *new)
{
    const struct record *record = &new->record;
    bool is_durable = record->settings.bytes != NULL;
    if (record->kind == RECORD_END && !is_durable) {
        buffer_append_text(out, record->topics);
        return new->is_abandoned ? TEXT("abandoned") : TEXT("finished");
    }
    bool is_update = record->is_public || record->is_private;
    if (is_update || is_durable || record->kind != RECORD_EVENT || record->is_first ||
        record->ttl_ms > 0) {
        binary_put_text(out, TEXT_ABSENT);
        binary_put_u8(out, record->kind);
        binary_put_u8(out,
                      (record->is_first ? FLAG_FIRST : 0) | (record->creates ? FLAG_CREATES : 0) |
                          (is_durable ? FLAG_DURABLE : 0) | (record->is_public ? FLAG_PUBLIC : 0) |
                          (record->is_private ? FLAG_PRIVATE : 0));
        binary_put_u64(out, record->ttl_ms);
    }
    if (is_update) {
        binary_put_text(out, record->publisher_id);
        binary_put_text(out, record->retry);
    }
    binary_put_text(out, record->topics);
    binary_put_text(out, new->name);
    binary_put_text(out, record->key);
    binary_put_u64(out, record->digest);
    binary_put_u64(out, record->duration_ms);
    binary_put_text(out, new->data);
    if (is_durable) {
        binary_put_text(out, record->settings);
        binary_put_text(out, record->producer);
    }
    /* Release 1 ignores these two, and serves the event correctly without them. */
    if (record->subject.bytes || record->peer.bytes) {
        binary_put_text(out, record->subject);
        binary_put_text(out, record->peer);
    }
    return TEXT("event");
}

static bool has_valid_topics(const struct record *record)
{
    if (record->kind == RECORD_DELETE)
        return !selector_error(record->topics);
    size_t count = 0;
    for (struct text rest = record->topics, topic; text_split(&rest, '\n', &topic); count++)
        if (stored_topic_error(topic))
            return false;
    return count > 0 && count <= (record->kind == RECORD_END ? 1 : SELECTORS_MAX);
}

/* Leaves the reader and the record unchanged unless the rest starts with a valid publisher. */
static bool decode_publisher(struct binary_reader *reader, struct record *record)
{
    struct binary_reader rest = *reader;
    struct text subject = binary_get_text(&rest), peer = binary_get_text(&rest);
    if (rest.failed || subject.length > UINT16_MAX || peer.length > IP_TEXT_BYTES)
        return false;
    record->subject = subject;
    record->peer = peer;
    *reader = rest;
    return true;
}

/* Sets reader->failed if the fields are not valid. */
static void decode_update(struct binary_reader *reader, uint8_t flags, struct record *record)
{
    record->is_public = flags & FLAG_PUBLIC;
    record->is_private = flags & FLAG_PRIVATE;
    record->publisher_id = binary_get_text(reader);
    record->retry = binary_get_text(reader);
    const struct update_fields fields = {.id = record->publisher_id, .retry = record->retry};
    struct error ignored;
    reader->failed |= record->kind != RECORD_EVENT || !update_check(&fields, &ignored);
}

static bool is_valid_durable(const struct new_record *new)
{
    const struct record *record = &new->record;
    struct durable_state state;
    struct durable_producer producer;
    return (record->kind == RECORD_EVENT
                ? new->data.length <= CONFIG_MAX_EVENT_BYTES
                : (record->kind == RECORD_END || record->kind == RECORD_SETTINGS) &&
                      !new->data.bytes) &&
           !new->name.bytes && !record->key.bytes && !durable_name_error(record->topics) &&
           durable_state_decode(record->settings, &state) &&
           text_is_printable(state.content_type) && text_is_printable(state.deadline) &&
           (!record->producer.bytes || durable_producer_decode(record->producer, &producer));
}

static bool decode_body(struct text body, struct new_record *out)
{
    struct binary_reader reader = {.rest = body};
    struct record *record = &out->record;
    uint8_t flags = 0;
    record->kind = RECORD_EVENT;
    record->topics = binary_get_text(&reader);
    bool is_format_2 = !record->topics.bytes;
    if (is_format_2) {
        record->kind = binary_get_u8(&reader);
        flags = binary_get_u8(&reader);
        record->is_first = flags & FLAG_FIRST;
        record->creates = flags & FLAG_CREATES;
        record->ttl_ms = binary_get_u64(&reader);
        if (flags & (FLAG_PUBLIC | FLAG_PRIVATE))
            decode_update(&reader, flags, record);
        record->topics = binary_get_text(&reader);
    }
    out->name = binary_get_text(&reader);
    record->key = binary_get_text(&reader);
    record->digest = binary_get_u64(&reader);
    record->duration_ms = binary_get_u64(&reader);
    out->data = binary_get_text(&reader);
    if (flags & FLAG_DURABLE) {
        record->settings = binary_get_text(&reader);
        record->producer = binary_get_text(&reader);
        record->is_binary = record->kind == RECORD_EVENT;
    }
    if (reader.rest.length > 0 && !decode_publisher(&reader, record) && is_format_2)
        return false;
    if (reader.failed || (is_format_2 && !binary_is_done(&reader)) || (flags & ~KNOWN_FLAGS))
        return false;
    if (flags & FLAG_DURABLE)
        return is_valid_durable(out);
    if (record->kind == RECORD_TOUCH || record->kind == RECORD_DELETE)
        return !out->name.bytes && !record->key.bytes && !out->data.bytes;
    return record->kind == RECORD_EVENT && out->name.length <= PUBLICATION_NAME_MAX_BYTES &&
           text_is_printable(out->name) && record->key.length <= PUBLICATION_NAME_MAX_BYTES &&
           out->data.length <= CONFIG_MAX_EVENT_BYTES && text_is_utf8(out->data);
}

enum entry_content cluster_decode_record(const struct stream_entry *entry, struct new_record *out)
{
    *out = (struct new_record){.record = {.id = entry->id, .time_us = entry->time_us},
                               .is_abandoned = text_equals(entry->kind, TEXT("abandoned"))};
    if (text_equals(entry->kind, TEXT("event"))) {
        if (!decode_body(entry->body, out))
            return ENTRY_UNREADABLE;
    } else if (out->is_abandoned || text_equals(entry->kind, TEXT("finished"))) {
        out->record.kind = RECORD_END;
        out->record.topics = entry->body;
    } else {
        return ENTRY_OTHER;
    }
    return has_valid_topics(&out->record) ? ENTRY_RECORD : ENTRY_UNREADABLE;
}

void cluster_encode_note_id(struct buffer *out, struct event_id id)
{
    buffer_printf(out, "%020" PRIu64 "%020" PRIu64, id.epoch, id.number);
}

bool cluster_decode_note(struct text note, struct new_record *out)
{
    *out = (struct new_record){0};
    struct record *record = &out->record;
    size_t half = NOTE_ID_BYTES / 2;
    if (note.length <= NOTE_ID_BYTES ||
        !text_to_u64((struct text){note.bytes, half}, &record->id.epoch) ||
        !text_to_u64((struct text){note.bytes + half, half}, &record->id.number))
        return false;
    char letter = note.bytes[NOTE_ID_BYTES];
    record->kind = letter == NOTE_DELETION[0] ? RECORD_DELETE : RECORD_ERASED;
    record->topics = text_skip(note, NOTE_ID_BYTES + 1);
    return (letter == NOTE_DELETION[0] || letter == NOTE_ERASED[0]) &&
           record->id.epoch >= FIRST_CLUSTER_EPOCH && has_valid_topics(record);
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
