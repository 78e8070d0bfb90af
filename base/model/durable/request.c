/* Encodes the requests and answers that pass between a worker and the master, and a producer's
 * state as records store it. */
#include "base/model/durable/request.h"

#include "base/util/binary_codec.h"

#include <endian.h>

enum {
    FLAG_CLOSES = 1,
    FLAG_HAS_TTL = 2,
    FLAG_HAS_FORK_OFFSET = 4,
};

struct text durable_producer_encode(const struct durable_producer *producer,
                                    char out[DURABLE_PRODUCER_ENCODED_BYTES])
{
    if (!producer->id.bytes)
        return TEXT_ABSENT;
    const uint64_t numbers[] = {htole64(producer->epoch), htole64(producer->sequence)};
    memcpy(out, numbers, sizeof numbers);
    text_copy(out + sizeof numbers, producer->id);
    return (struct text){out, sizeof numbers + producer->id.length};
}

bool durable_producer_decode(struct text encoded, struct durable_producer *out)
{
    struct binary_reader reader = {.rest = encoded};
    out->epoch = binary_get_u64(&reader);
    out->sequence = binary_get_u64(&reader);
    out->id = reader.rest;
    return !reader.failed && out->id.length > 0 && out->id.length <= DURABLE_PRODUCER_MAX_BYTES;
}

struct text durable_producer_key(struct text name, uint64_t generation, struct text id,
                                 struct durable_producer_key *out)
{
    char *end = out->bytes;
    *end++ = '\n';
    generation = htole64(generation);
    end = mempcpy(end, &generation, sizeof generation);
    end += text_copy(end, name).length;
    *end++ = '\n';
    end += text_copy(end, id).length;
    return (struct text){out->bytes, (size_t)(end - out->bytes)};
}

void durable_request_encode(const struct durable_request *request, struct buffer *out)
{
    binary_put_u8(out, (uint8_t)request->verb);
    binary_put_u8(out, (request->closes ? FLAG_CLOSES : 0) | (request->has_ttl ? FLAG_HAS_TTL : 0) |
                           (request->has_fork_offset ? FLAG_HAS_FORK_OFFSET : 0));
    binary_put_text(out, request->content_type);
    binary_put_text(out, request->sequence);
    binary_put_text(out, request->producer.id);
    binary_put_u64(out, request->producer.epoch);
    binary_put_u64(out, request->producer.sequence);
    binary_put_u64(out, request->ttl_s);
    binary_put_text(out, request->deadline);
    binary_put_text(out, request->source);
    binary_put_u64(out, request->fork_offset.era);
    binary_put_u64(out, request->fork_offset.number);
    binary_put_u64(out, request->sub_offset);
}

bool durable_request_decode(struct text encoded, struct durable_request *out)
{
    struct binary_reader reader = {.rest = encoded};
    uint8_t verb = binary_get_u8(&reader);
    uint8_t flags = binary_get_u8(&reader);
    out->verb = verb;
    out->closes = flags & FLAG_CLOSES;
    out->has_ttl = flags & FLAG_HAS_TTL;
    out->has_fork_offset = flags & FLAG_HAS_FORK_OFFSET;
    out->content_type = binary_get_text(&reader);
    out->sequence = binary_get_text(&reader);
    out->producer.id = binary_get_text(&reader);
    out->producer.epoch = binary_get_u64(&reader);
    out->producer.sequence = binary_get_u64(&reader);
    out->ttl_s = binary_get_u64(&reader);
    out->deadline = binary_get_text(&reader);
    out->source = binary_get_text(&reader);
    out->fork_offset.era = binary_get_u64(&reader);
    out->fork_offset.number = binary_get_u64(&reader);
    out->sub_offset = binary_get_u64(&reader);
    return binary_is_done(&reader) && verb <= DURABLE_RENEW &&
           out->content_type.length <= DURABLE_TYPE_MAX_BYTES &&
           out->sequence.length <= DURABLE_SEQUENCE_MAX_BYTES &&
           out->producer.id.length <= DURABLE_PRODUCER_MAX_BYTES &&
           out->deadline.length <= DURABLE_DEADLINE_MAX_BYTES &&
           !(out->source.bytes && durable_name_error(out->source));
}

void durable_answer_encode(const struct durable_answer *answer, const struct error *error,
                           struct buffer *out)
{
    binary_put_u8(out, (uint8_t)(error ? error->code : ERROR_NONE));
    binary_put_text(out, error ? text_from(error->message) : TEXT(""));
    binary_put_u64(out, answer->flags);
    binary_put_u64(out, answer->tail.era);
    binary_put_u64(out, answer->tail.number);
    binary_put_u64(out, answer->epoch);
    binary_put_u64(out, answer->sequence);
    binary_put_text(out, (struct text){answer->content_type, answer->type_length});
}

bool durable_answer_decode(struct text encoded, struct durable_answer *out, struct error *error)
{
    struct binary_reader reader = {.rest = encoded};
    uint8_t code = binary_get_u8(&reader);
    struct text message = binary_get_text(&reader);
    out->flags = binary_get_u64(&reader);
    out->tail.era = binary_get_u64(&reader);
    out->tail.number = binary_get_u64(&reader);
    out->epoch = binary_get_u64(&reader);
    out->sequence = binary_get_u64(&reader);
    struct text content_type = binary_get_text(&reader);
    if (!binary_is_done(&reader) || code >= ERROR_CODE_COUNT ||
        content_type.length > sizeof out->content_type)
        return false;
    out->type_length = text_copy(out->content_type, content_type).length;
    error->code = ERROR_NONE;
    if (code != ERROR_NONE)
        error_set(error, code, "%.*s", TEXT_FORMAT(message));
    return true;
}
