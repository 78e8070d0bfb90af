/* Classifies content types, and takes records apart. JSON is scanned but never rewritten, so
 * numbers keep their digits. */
#include "base/model/durable/content.h"

#include "base/util/json_scanner.h"

#include <openssl/evp.h>

static struct text without_parameters(struct text content_type)
{
    struct text essence = content_type;
    text_split(&content_type, ';', &essence);
    return text_trim(essence);
}

enum durable_content durable_content_of(struct text content_type)
{
    struct text rest = without_parameters(content_type), major;
    if (text_equals_folded(rest, TEXT("application/json")))
        return CONTENT_JSON;
    bool is_text =
        text_split(&rest, '/', &major) && rest.bytes && text_equals_folded(major, TEXT("text"));
    return is_text ? CONTENT_TEXT : CONTENT_BINARY;
}

bool durable_types_match(struct text a, struct text b)
{
    return text_equals_folded(without_parameters(a), without_parameters(b));
}

const char *durable_json_error(struct text body)
{
    struct json_scanner scanner = json_scan_start(body);
    struct json_value value;
    if (!json_scan_value(&scanner, &value))
        return scanner.error;
    return json_scan_is_at_end(&scanner) ? NULL : "something follows the value";
}

static bool is_json_space(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r';
}

static struct text without_json_space(struct text text)
{
    while (text.length > 0 && is_json_space(text.bytes[0]))
        text = text_skip(text, 1);
    while (text.length > 0 && is_json_space(text.bytes[text.length - 1]))
        text.length--;
    return text;
}

struct text durable_json_messages(struct text body)
{
    struct text value = without_json_space(body);
    if (value.length < 2 || value.bytes[0] != '[')
        return value;
    return without_json_space((struct text){value.bytes + 1, value.length - 2});
}

bool durable_append_prefix(struct buffer *out, enum durable_content content, struct text record,
                           uint64_t count)
{
    if (content != CONTENT_JSON) {
        buffer_append(out, record.bytes, min_u64(count, record.length));
        return count <= record.length;
    }
    struct text messages = durable_json_messages(record);
    struct json_scanner scanner = json_scan_start(messages);
    struct json_value message;
    for (uint64_t i = 0; i < count; i++)
        if ((i > 0 && !json_scan_take(&scanner, ',')) || !json_scan_value(&scanner, &message))
            return false;
    buffer_append_text(out, TEXT("["));
    buffer_append(out, messages.bytes, (size_t)(scanner.at - messages.bytes));
    buffer_append_text(out, TEXT("]"));
    return true;
}

/* How many bytes at the end of the text start a character without completing it. */
static size_t count_unfinished_bytes(struct text text)
{
    for (size_t count = 1; count <= min_u64(text.length, 3); count++) {
        uint8_t byte = (uint8_t)text.bytes[text.length - count];
        if ((byte & 0xc0) == 0x80)
            continue;
        size_t needed = byte < 0xc2 || byte > 0xf4 ? 1 : byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : 2;
        return count < needed ? count : 0;
    }
    return 0;
}

void durable_note_split_characters(struct durable_state *state, struct text record)
{
    struct split_characters *split = &state->split;
    split->before = split->after;
    /* One character may span several short records. */
    char bytes[2 * sizeof split->after.bytes];
    size_t length = text_copy(bytes, partial_character_text(&split->before)).length;
    size_t taken = min_u64(record.length, sizeof split->after.bytes);
    length += text_copy(bytes + length, text_skip(record, record.length - taken)).length;
    size_t count = count_unfinished_bytes((struct text){bytes, length});
    if (count > 0 && durable_content_of(state->content_type) != CONTENT_TEXT)
        count = 0;
    memcpy(split->after.bytes, bytes + length - count, count);
    split->after.length = (uint8_t)count;
}

struct event_text durable_event_text(const struct split_characters *split, struct text record)
{
    if (split->after.length > record.length)
        return (struct event_text){TEXT(""), TEXT("")};
    record.length -= split->after.length;
    return (struct event_text){partial_character_text(&split->before), record};
}

void durable_append_base64(struct buffer *out, struct text bytes)
{
    /* OpenSSL also writes a NUL. */
    char *to = buffer_reserve(out, (bytes.length + 2) / 3 * 4 + 1);
    if (to)
        out->length += (size_t)EVP_EncodeBlock(
            (unsigned char *)to, (const unsigned char *)bytes.bytes, (int)bytes.length);
}

/* Appends the text, with U+FFFD for each invalid byte. */
static void append_as_utf8(struct buffer *out, struct text text)
{
    if (text_is_utf8(text)) {
        buffer_append_text(out, text);
        return;
    }
    while (text.length > 0) {
        uint32_t character;
        size_t length = text_decode_utf8(text, &character);
        buffer_append_text(out, length ? (struct text){text.bytes, length} : TEXT("\xef\xbf\xbd"));
        text = text_skip(text, max_u64(length, 1));
    }
}

void durable_append_as_text(struct buffer *out, struct text settings, struct text record)
{
    struct durable_state state;
    if (!durable_state_decode(settings, &state) ||
        durable_content_of(state.content_type) == CONTENT_BINARY) {
        durable_append_base64(out, record);
        return;
    }
    struct event_text text = durable_event_text(&state.split, record);
    if (text.head.length == 0) {
        append_as_utf8(out, text.body);
        return;
    }
    struct buffer joined = {0};
    buffer_append_text(&joined, text.head);
    buffer_append_text(&joined, text.body);
    append_as_utf8(out, buffer_text(&joined));
    out->failed |= joined.failed;
    buffer_free(&joined);
}
