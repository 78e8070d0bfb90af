/* A durable stream's record, of any bytes, must reach a client whole and forge no event. The input
 * is a byte for the content type, a byte for the size of a batch, and the record. */
#include "tests/fuzz/fuzz.h"
#include "worker/api/durable/encoder.h"

static const char *const types[] = {[CONTENT_BINARY] = "image/png",
                                    [CONTENT_TEXT] = "Text/Plain; charset=utf-8",
                                    [CONTENT_JSON] = "application/json"};

/* What a client should get in the data event. */
static void append_expected(struct buffer *out, enum durable_content content, struct text record)
{
    if (content == CONTENT_BINARY) {
        durable_append_base64(out, record);
        return;
    }
    struct text text = content == CONTENT_JSON ? durable_json_messages(record) : record;
    buffer_append_text(out, content == CONTENT_JSON ? TEXT("[") : TEXT(""));
    for (size_t i = 0; i < text.length; i++)
        if (text.bytes[i] != '\n' || i == 0 || text.bytes[i - 1] != '\r')
            buffer_append(out, text.bytes[i] == '\r' ? "\n" : &text.bytes[i], 1);
    buffer_append_text(out, content == CONTENT_JSON ? TEXT("]") : TEXT(""));
}

/* Parses as a client does, and requires exactly one data event and one control event. */
static void check_events(struct text wire, struct text expected)
{
    struct buffer data = {0};
    struct text line;
    require(!memchr(wire.bytes, '\r', wire.length));
    require(text_split(&wire, '\n', &line) && text_equals(line, TEXT("event: data")));
    for (bool is_first = true; text_split(&wire, '\n', &line) && line.length > 0;
         is_first = false) {
        require(text_starts_with(line, TEXT("data:")));
        buffer_append_text(&data, is_first ? TEXT("") : TEXT("\n"));
        buffer_append_text(&data, text_skip(line, 5 + text_starts_with(line, TEXT("data: "))));
    }
    require(text_equals(buffer_text(&data), expected));
    require(text_split(&wire, '\n', &line) && text_equals(line, TEXT("event: control")));
    require(text_split(&wire, '\n', &line) && !durable_json_error(text_skip(line, 5)));
    require(text_split(&wire, '\n', &line) && text_starts_with(line, TEXT("id: ")));
    require(text_equals(wire, TEXT("\n")));
    buffer_free(&data);
}

static void encode_in_batches(const struct record *record, size_t room, struct buffer *out)
{
    size_t progress = 0;
    const struct log_entry entry = {.wire = record->wire, .record = record};
    const struct encoder_event event = {.entry = &entry, .room = room, .progress = &progress};
    for (bool is_done = false; !is_done;) {
        size_t before = out->length;
        is_done = durable_sse_encoder.event(&durable_sse_encoder, &event, out);
        require(out->length > before && out->length - before <= room);
    }
}

static void check_prefixes(enum durable_content content, struct text record)
{
    struct buffer prefix = {0};
    for (uint64_t count = 1; count < 4 && durable_append_prefix(&prefix, content, record, count);
         count++) {
        require(content == CONTENT_JSON ? !durable_json_error(buffer_text(&prefix))
                                        : prefix.length == count);
        buffer_clear(&prefix);
    }
    buffer_free(&prefix);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 3)
        return 0;
    enum durable_content content = data[0] % COUNT_OF(types);
    /* For the last record of a closed stream, the encoder needs no topic index. */
    struct durable_state state = {.flags = DURABLE_CLOSED,
                                  .content_type = text_from(types[content])};
    char settings[DURABLE_STATE_MAX_BYTES];
    const struct record record = {.settings = durable_state_encode(&state, settings),
                                  .wire = fuzz_text(data + 2, size - 2)};
    require(durable_content_of(state.content_type) == content);
    if (content == CONTENT_JSON && durable_json_error(record.wire))
        return 0;

    struct buffer expected = {0}, wire = {0};
    append_expected(&expected, content, record.wire);
    encode_in_batches(&record, 256 + data[1], &wire);
    check_events(buffer_text(&wire), buffer_text(&expected));
    buffer_clear(&wire);
    durable_append_as_text(&wire, record.settings, record.wire);
    require(text_is_utf8(buffer_text(&wire)));
    check_prefixes(content, record.wire);
    buffer_free(&expected);
    buffer_free(&wire);
    return 0;
}
