/* The requests of the Durable Streams protocol, from HTTP to what the master decodes. The input is
 * "METHOD TARGET", then a "name:value" on each line. */
#include "tests/fuzz/fuzz.h"
#include "worker/api/durable/parse.h"

static const struct config config = {.base_path = "/b", .durable_streams.path = "/s"};

/* The master must accept whatever a worker has, and be able to store it. */
static void check_write(const struct durable_request *parsed)
{
    struct buffer encoded = {0};
    struct durable_request decoded;
    durable_request_encode(parsed, &encoded);
    require(durable_request_decode(buffer_text(&encoded), &decoded));
    require(decoded.verb == parsed->verb && decoded.closes == parsed->closes &&
            decoded.ttl_s == parsed->ttl_s && text_equals(decoded.source, parsed->source));

    char bytes[DURABLE_STATE_MAX_BYTES];
    struct durable_state state = {.flags = decoded.has_ttl ? DURABLE_HAS_TTL : 0,
                                  .ttl_s = decoded.ttl_s,
                                  .content_type = decoded.content_type,
                                  .deadline = decoded.deadline,
                                  .sequence = decoded.sequence,
                                  .source = decoded.source};
    require(durable_state_decode(durable_state_encode(&state, bytes), &state));
    require((durable_lifetime_ms(&state, 1000) > 0) == (decoded.has_ttl || decoded.deadline.bytes));
    buffer_free(&encoded);
}

static void check_read(const struct durable_read *read)
{
    char bytes[DURABLE_OFFSET_BYTES];
    struct durable_offset again;
    require(durable_offset_parse(durable_offset_format(read->offset, bytes), &again));
    require(durable_offset_equals(again, read->offset));
}

static void parse_http(struct text input)
{
    struct request request = {0};
    if (!text_split(&input, ' ', &request.method) || !text_split(&input, '\n', &request.target))
        return;
    request_set_target(&request, request.target);
    /* The HTTP layer passes on only well-formed lines. */
    struct buffer lines = {0};
    struct error error;
    for (struct text line, name; text_split(&input, '\n', &line);)
        if (text_split(&line, ':', &name) && line.bytes && request_is_token(name) &&
            text_is_printable(line) && request_add_header(&request, name, line, &error))
            buffer_printf(&lines, "%.*s: %.*s\r\n", TEXT_FORMAT(name), TEXT_FORMAT(line));
    request.header_lines = buffer_text(&lines);

    struct durable_target target;
    struct durable_request write;
    struct durable_read read;
    char source[DURABLE_NAME_MAX_BYTES];
    if (durable_parse_target(&config, &request, &target, &error)) {
        require(!durable_name_error(target.name));
        if (durable_parse_write(&config, &request, &write, source, &error))
            check_write(&write);
        if (durable_parse_read(&request, &target, &read, &error))
            check_read(&read);
    }
    form_free(&target.form);
    buffer_free(&lines);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct text input = fuzz_text(data, size);
    struct durable_request request;
    struct durable_answer answer;
    struct durable_producer producer;
    struct durable_state state;
    struct error error;
    char bytes[DURABLE_STATE_MAX_BYTES];
    parse_http(input);
    (void)durable_request_decode(input, &request);
    (void)durable_answer_decode(input, &answer, &error);
    (void)durable_producer_decode(input, &producer);
    if (durable_state_decode(input, &state))
        require(durable_state_encode(&state, bytes).length <= input.length);
    return 0;
}
