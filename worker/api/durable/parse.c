/* Turns a request's path, parameters and headers into the protocol's terms. */
#include "worker/api/durable/parse.h"

#include "base/util/rfc3339.h"

/* The largest integer that JavaScript represents exactly. */
#define LARGEST_NUMBER ((UINT64_C(1) << 53) - 1)

bool durable_match_path(const struct config *config, struct text path)
{
    struct text prefix = text_from(config->durable_streams.path);
    return prefix.bytes && path.length > prefix.length + 1 && text_starts_with(path, prefix) &&
           path.bytes[prefix.length] == '/';
}

/* Decodes the name in a path that durable_match_path has accepted. */
static bool parse_name(const struct config *config, struct text path, const char *what,
                       char out[DURABLE_NAME_MAX_BYTES], struct text *name, struct error *error)
{
    struct text encoded = text_skip(path, strlen(config->durable_streams.path) + 1);
    size_t length = 0;
    for (size_t i = 0; i < encoded.length; i++) {
        char byte = encoded.bytes[i];
        if (byte == '%') {
            int high = encoded.length - i > 2 ? hex_value(encoded.bytes[i + 1]) : -1;
            int low = high >= 0 ? hex_value(encoded.bytes[i + 2]) : -1;
            if (low < 0)
                return error_set(error, ERROR_BAD_REQUEST, "%s has an invalid percent escape",
                                 what);
            byte = (char)(high << 4 | low);
            i += 2;
        }
        if (length == DURABLE_NAME_MAX_BYTES)
            return error_set(error, ERROR_BAD_REQUEST, "%s is longer than %d bytes", what,
                             DURABLE_NAME_MAX_BYTES);
        out[length++] = byte;
    }
    *name = (struct text){out, length};
    const char *fault = durable_name_error(*name);
    return !fault || error_set(error, ERROR_BAD_REQUEST, "%s %s", what, fault);
}

static struct text *parameter_named(struct durable_target *target, struct text name)
{
    if (text_equals(name, TEXT("offset")))
        return &target->offset;
    if (text_equals(name, TEXT("live")))
        return &target->live;
    if (text_equals(name, TEXT("cursor")))
        return &target->cursor;
    return text_equals(name, TEXT("token")) ? &target->token : NULL;
}

bool durable_parse_target(const struct config *config, const struct request *request,
                          struct durable_target *out, struct error *error)
{
    out->name = out->token = out->offset = out->live = out->cursor = TEXT_ABSENT;
    if (!form_start(&out->form, request->query))
        return error_set(error, ERROR_UNAVAILABLE, "out of memory");
    /* A reload may have moved the route while the request waited. */
    if (!durable_match_path(config, request->path))
        return error_set(error, ERROR_NOT_FOUND, "no such path");
    for (struct form_field field; form_next(&out->form, &field);) {
        struct text *parameter = parameter_named(out, field.name);
        if (parameter && parameter->bytes)
            return error_set(error, ERROR_BAD_REQUEST, "%.*s is given twice",
                             TEXT_FORMAT(field.name));
        if (parameter)
            *parameter = field.value;
    }
    return parse_name(config, request->path, "the stream's name", out->name_bytes, &out->name,
                      error);
}

/* An empty header counts as absent. */
static bool parse_text(const struct request *request, struct text header, size_t max_bytes,
                       struct text *out, struct error *error)
{
    struct text value = request_header(request, header);
    *out = value.length > 0 ? value : TEXT_ABSENT;
    return value.length <= max_bytes ||
           error_set(error, ERROR_BAD_REQUEST, "%.*s is longer than %zu bytes", TEXT_FORMAT(header),
                     max_bytes);
}

static bool parse_number(struct text header, struct text value, uint64_t *out, struct error *error)
{
    return (text_to_u64(value, out) && *out <= LARGEST_NUMBER) ||
           error_set(error, ERROR_BAD_REQUEST, "%.*s must be a number of digits, below 2^53",
                     TEXT_FORMAT(header));
}

/* A number without a leading zero, if the header is there. */
static bool parse_count(const struct request *request, struct text header, bool *is_given,
                        uint64_t *out, struct error *error)
{
    struct text value = request_header(request, header);
    *is_given = value.bytes != NULL;
    if (value.bytes && value.length > 1 && value.bytes[0] == '0')
        return error_set(error, ERROR_BAD_REQUEST, "%.*s must not start with a zero",
                         TEXT_FORMAT(header));
    return !*is_given || parse_number(header, value, out, error);
}

static bool parse_offset(struct text value, struct durable_offset *out)
{
    *out = (struct durable_offset){0};
    return text_equals(value, TEXT("-1")) || durable_offset_parse(value, out);
}

static bool parse_producer(const struct request *request, struct durable_producer *out,
                           struct error *error)
{
    struct text epoch = request_header(request, TEXT("Producer-Epoch"));
    struct text sequence = request_header(request, TEXT("Producer-Seq"));
    out->id = request_header(request, TEXT("Producer-Id"));
    if (!out->id.bytes && !epoch.bytes && !sequence.bytes)
        return true;
    if (!out->id.bytes || !epoch.bytes || !sequence.bytes)
        return error_set(error, ERROR_BAD_REQUEST,
                         "Producer-Id, Producer-Epoch and Producer-Seq must come together");
    if (out->id.length == 0 || out->id.length > DURABLE_PRODUCER_MAX_BYTES)
        return error_set(error, ERROR_BAD_REQUEST, "Producer-Id must have 1 to %d bytes",
                         DURABLE_PRODUCER_MAX_BYTES);
    return parse_number(TEXT("Producer-Epoch"), epoch, &out->epoch, error) &&
           parse_number(TEXT("Producer-Seq"), sequence, &out->sequence, error);
}

static bool parse_lifetime(const struct request *request, struct durable_request *out,
                           struct error *error)
{
    uint64_t deadline_us;
    out->deadline = request_header(request, TEXT("Stream-Expires-At"));
    if (!parse_count(request, TEXT("Stream-TTL"), &out->has_ttl, &out->ttl_s, error))
        return false;
    if (out->deadline.bytes && (out->deadline.length > DURABLE_DEADLINE_MAX_BYTES ||
                                !rfc3339_parse(out->deadline, &deadline_us)))
        return error_set(error, ERROR_BAD_REQUEST,
                         "Stream-Expires-At must be a time such as 2030-01-31T09:00:00Z");
    return !(out->has_ttl && out->deadline.bytes) ||
           error_set(error, ERROR_BAD_REQUEST, "send Stream-TTL or Stream-Expires-At, not both");
}

static bool parse_fork(const struct config *config, const struct request *request,
                       struct durable_request *out, char source_bytes[DURABLE_NAME_MAX_BYTES],
                       struct error *error)
{
    struct text source = request_header(request, TEXT("Stream-Forked-From"));
    struct text offset = request_header(request, TEXT("Stream-Fork-Offset"));
    bool has_sub_offset;
    if (!parse_count(request, TEXT("Stream-Fork-Sub-Offset"), &has_sub_offset, &out->sub_offset,
                     error))
        return false;
    if (!source.bytes)
        return !(has_sub_offset || offset.bytes) ||
               error_set(error, ERROR_BAD_REQUEST, "a fork's offsets need Stream-Forked-From");
    out->has_fork_offset = offset.bytes != NULL;
    if (offset.bytes && !parse_offset(offset, &out->fork_offset))
        return error_set(error, ERROR_BAD_REQUEST,
                         "Stream-Fork-Offset must be an offset that the source has given");
    struct text base = text_from(config->base_path);
    if (!text_starts_with(source, base) ||
        !durable_match_path(config, text_skip(source, base.length)))
        return error_set(error, ERROR_BAD_REQUEST,
                         "Stream-Forked-From must be a stream's whole path, as in %.*s%s/NAME",
                         TEXT_FORMAT(base), config->durable_streams.path);
    return parse_name(config, text_skip(source, base.length), "Stream-Forked-From", source_bytes,
                      &out->source, error);
}

bool durable_parse_write(const struct config *config, const struct request *request,
                         struct durable_request *out, char source_bytes[DURABLE_NAME_MAX_BYTES],
                         struct error *error)
{
    *out = (struct durable_request){.verb = DURABLE_DELETE};
    if (text_equals(request->method, TEXT("DELETE")))
        return true;
    out->verb = text_equals(request->method, TEXT("PUT")) ? DURABLE_CREATE : DURABLE_APPEND;
    out->closes = text_equals_folded(request_header(request, TEXT("Stream-Closed")), TEXT("true"));
    if (!parse_text(request, TEXT("Content-Type"), DURABLE_TYPE_MAX_BYTES, &out->content_type,
                    error))
        return false;
    if (out->verb == DURABLE_APPEND)
        return parse_producer(request, &out->producer, error) &&
               parse_text(request, TEXT("Stream-Seq"), DURABLE_SEQUENCE_MAX_BYTES, &out->sequence,
                          error);
    /* The type is sent back in headers and in error messages. */
    if (!text_is_printable(out->content_type))
        return error_set(error, ERROR_BAD_REQUEST,
                         "Content-Type must be UTF-8 without control characters");
    return parse_lifetime(request, out, error) &&
           parse_fork(config, request, out, source_bytes, error);
}

bool durable_parse_read(const struct request *request, const struct durable_target *target,
                        struct durable_read *out, struct error *error)
{
    *out = (struct durable_read){.mode = MODE_HEAD};
    if (text_equals(request->method, TEXT("HEAD")))
        return true;
    if (!target->live.bytes)
        out->mode = MODE_PLAIN;
    else if (text_equals(target->live, TEXT("long-poll")))
        out->mode = MODE_LONG_POLL;
    else if (text_equals(target->live, TEXT("sse")))
        out->mode = MODE_SSE;
    else
        return error_set(error, ERROR_BAD_REQUEST, "live must be long-poll or sse");
    if (!text_to_u64(target->cursor, &out->cursor) || out->cursor > LARGEST_NUMBER)
        out->cursor = 0;

    /* A browser reconnects with its original URL, so the header is newer than the parameter. */
    const struct repeated_header *ids = &request->last_event_ids;
    out->is_reconnection = out->mode == MODE_SSE && ids->count > 0 && ids->values[0].length > 0;
    struct text offset = out->is_reconnection ? ids->values[0] : target->offset;
    if (!offset.bytes)
        return out->mode == MODE_PLAIN ||
               error_set(error, ERROR_BAD_REQUEST, "live needs an offset; -1 is the start");
    out->is_now = text_equals(offset, TEXT("now"));
    return out->is_now || parse_offset(offset, &out->offset) ||
           error_set(error, ERROR_BAD_REQUEST, "%s must be -1, now, or an offset of this stream",
                     out->is_reconnection ? "Last-Event-ID" : "offset");
}
