/* Validates a publish request, and encodes it for the message from a worker to the master. */
#include "base/model/publication.h"

#include "base/util/binary_codec.h"

enum {
    FLAG_HAS_DATA = 1,
    FLAG_FINAL = 2,
    FLAG_FIRST = 4,
    FLAG_PUBLIC = 64,
    FLAG_PRIVATE = 128,
    ALL_FLAGS = FLAG_PUBLIC | FLAG_PRIVATE | FLAG_HAS_DATA | FLAG_FINAL | FLAG_FIRST,
};

static bool check_topics(const struct publication *publication, size_t max_topics,
                         struct error *error)
{
    if (publication->topic_count == 0)
        return error_set(error, ERROR_BAD_REQUEST, "topic: name at least one topic");
    bool is_update = update_is_set(&publication->update);
    if (publication->topic_count > (is_update ? SELECTORS_MAX : max_topics))
        return error_set(error, ERROR_BAD_REQUEST,
                         "topic: %zu topics are more than the %zu of limits.selectors",
                         publication->topic_count, max_topics);
    for (size_t i = 0; i < publication->topic_count; i++) {
        struct text topic = publication->topics[i];
        const char *error_text = publication->kind == PUBLICATION_DELETE ? selector_error(topic)
                                 : is_update                             ? stored_topic_error(topic)
                                                                         : topic_error(topic);
        if (error_text)
            return error_set(error, ERROR_BAD_REQUEST, "topic %s", error_text);
    }
    return true;
}

static bool check_name(const char *field, struct text name, struct error *error)
{
    if (name.length > PUBLICATION_NAME_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "%s is longer than %d bytes", field,
                         PUBLICATION_NAME_MAX_BYTES);
    if (!text_is_printable(name))
        return error_set(error, ERROR_BAD_REQUEST, "%s must be UTF-8 without control characters",
                         field);
    return true;
}

bool publication_check_event(struct text name, struct text data, size_t max_data_bytes,
                             struct error *error)
{
    if (!check_name("event", name, error))
        return false;
    if (text_starts_with(name, TEXT("broker.")))
        return error_set(error, ERROR_BAD_REQUEST,
                         "event: names that start with \"broker.\" are the broker's own");
    if (data.length > max_data_bytes)
        return error_set(error, ERROR_TOO_LARGE,
                         "data: %zu bytes are more than the %zu of limits.event_bytes", data.length,
                         max_data_bytes);
    if (!text_is_utf8(data))
        return error_set(error, ERROR_BAD_REQUEST,
                         "data is not UTF-8; encode binary data, for example as base64");
    return true;
}

static bool check_retry(struct text retry, struct error *error)
{
    size_t digits = 0;
    while (digits < retry.length && retry.bytes[digits] >= '0' && retry.bytes[digits] <= '9')
        digits++;
    if (digits == 0 || digits < retry.length)
        return error_set(error, ERROR_BAD_REQUEST,
                         "retry must be a number of milliseconds, in digits only");
    uint64_t ms;
    return (digits <= PUBLICATION_RETRY_MAX_BYTES && text_to_u64(retry, &ms)) ||
           error_set(error, ERROR_BAD_REQUEST,
                     "retry must be below 2^64 milliseconds, and have at most %d digits",
                     PUBLICATION_RETRY_MAX_BYTES);
}

bool update_check(const struct update_fields *update, struct error *error)
{
    if (update->id.length > PUBLICATION_ID_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "id is longer than 1,024 bytes");
    if (!text_is_printable(update->id))
        return error_set(error, ERROR_BAD_REQUEST, "id must be UTF-8 without control characters");
    return !update->retry.bytes || check_retry(update->retry, error);
}

bool publication_check(const struct publication *publication, size_t max_topics,
                       size_t max_data_bytes, struct error *error)
{
    if (!check_topics(publication, max_topics, error) ||
        !check_name("key", publication->key, error) || !update_check(&publication->update, error))
        return false;
    if (publication->key.bytes && publication->key.length == 0)
        return error_set(error, ERROR_BAD_REQUEST, "key is empty; leave it out instead");
    /* A durable stream takes any bytes. */
    if (publication->kind >= PUBLICATION_DURABLE_WRITE)
        return (publication->topic_count == 1 && publication->data.length <= max_data_bytes) ||
               error_set(error, ERROR_TOO_LARGE, "the body is larger than limits.event_bytes");
    return publication_check_event(publication->event, publication->data, max_data_bytes, error);
}

struct text publication_number_key(struct text key, uint64_t number, char *out)
{
    char digits[DECIMAL_BYTES];
    size_t length = text_copy(out, key).length;
    out[length++] = ':';
    length += text_copy(out + length, text_decimal(number, digits)).length;
    return (struct text){out, length};
}

void publication_encode(const struct publication *publication, struct buffer *out)
{
    binary_put_u8(out, (publication->data.bytes ? FLAG_HAS_DATA : 0) |
                           (publication->final ? FLAG_FINAL : 0) |
                           (publication->update.is_public ? FLAG_PUBLIC : 0) |
                           (publication->update.is_private ? FLAG_PRIVATE : 0) |
                           (publication->first ? FLAG_FIRST : 0));
    binary_put_u8(out, (uint8_t)publication->kind);
    binary_put_u64(out, publication->ttl_ms);
    binary_put_u64(out, publication->finish_after_ms);
    binary_put_text(out, publication->event);
    binary_put_text(out, publication->key);
    binary_put_text(out, publication->subject);
    binary_put_text(out, publication->durable);
    binary_put_text(out, publication->peer);
    if (update_is_set(&publication->update)) {
        binary_put_text(out, publication->update.id);
        binary_put_text(out, publication->update.retry);
    }
    binary_put_u32(out, (uint32_t)publication->topic_count);
    for (size_t i = 0; i < publication->topic_count; i++)
        binary_put_text(out, publication->topics[i]);
    buffer_append_text(out, publication->data);
}

bool publication_decode(struct text encoded, struct publication *out,
                        struct text topics[SELECTORS_MAX])
{
    struct binary_reader reader = {.rest = encoded};
    uint8_t flags = binary_get_u8(&reader);
    uint8_t kind = binary_get_u8(&reader);
    *out = (struct publication){
        .kind = kind, .topics = topics, .final = flags & FLAG_FINAL, .first = flags & FLAG_FIRST};
    out->ttl_ms = binary_get_u64(&reader);
    out->finish_after_ms = binary_get_u64(&reader);
    out->event = binary_get_text(&reader);
    out->key = binary_get_text(&reader);
    out->subject = binary_get_text(&reader);
    out->durable = binary_get_text(&reader);
    out->peer = binary_get_text(&reader);
    out->update.is_public = flags & FLAG_PUBLIC;
    out->update.is_private = flags & FLAG_PRIVATE;
    if (update_is_set(&out->update)) {
        out->update.id = binary_get_text(&reader);
        out->update.retry = binary_get_text(&reader);
    }
    out->topic_count = binary_get_u32(&reader);
    if (out->topic_count > SELECTORS_MAX || (flags & ~ALL_FLAGS) ||
        kind > PUBLICATION_DURABLE_UPKEEP)
        return false;
    for (size_t i = 0; i < out->topic_count; i++)
        topics[i] = binary_get_text(&reader);
    if (flags & FLAG_HAS_DATA)
        out->data = binary_get_bytes(&reader, reader.rest.length);
    return binary_is_done(&reader);
}
