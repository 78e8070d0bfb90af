/* Encodes, checks and finds records. */
#include "shm/log/record.h"

#include "base/util/crc32c.h"

#include <endian.h>

/* UTF-8 never contains 0xff, so a search for the next record passes quickly over text. */
static const char magic[4] = {'\xff', 'S', 'E', '\xfe'};

enum offset {
    AT_CRC = 4,
    AT_LENGTH = 8,
    AT_KIND = 12,
    AT_FLAGS = 13,
    AT_LIST_INDEX = 14,
    AT_POSITION = 16,
    AT_PREVIOUS = 24,
    AT_TIME = 32,
    AT_EPOCH = 40,
    AT_NUMBER = 48,
    AT_TOPICS_LENGTH = 56,
    AT_OPTIONS_LENGTH = 60,
};

enum flag {
    FLAG_CONTINUES = 1,
    FLAG_BINARY = 2,
    FLAG_PRIVATE = 4,
    FLAG_FIRST = 8,
    FLAG_CREATES = 16,
    FLAG_PUBLIC = 32,
};

/* The options: each one's tag, and its field in struct record. */
#define TEXT_OPTIONS(X) \
    X(1, key) X(5, subject) X(6, peer) X(7, publisher_id) X(8, retry) X(9, producer) X(10, settings)
#define NUMBER_OPTIONS(X) X(2, digest) X(3, duration_ms) X(4, ttl_ms)

#define OPTION_HEADER_BYTES 4

static uint32_t load32(const char *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

static uint64_t load64(const char *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

static void store32(char *at, size_t value)
{
    uint32_t stored = htole32((uint32_t)value);
    memcpy(at, &stored, sizeof stored);
}

static void store64(char *at, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static void append_option(struct buffer *out, uint8_t tag, struct text value)
{
    char header[OPTION_HEADER_BYTES];
    store32(header, value.length << 8 | tag);
    buffer_append(out, header, sizeof header);
    buffer_append_text(out, value);
}

static void append_number_option(struct buffer *out, uint8_t tag, uint64_t value)
{
    char bytes[8];
    store64(bytes, value);
    append_option(out, tag, (struct text){bytes, sizeof bytes});
}

static void append_options(struct buffer *out, const struct record *record)
{
#define X(tag, field)        \
    if (record->field.bytes) \
        append_option(out, tag, record->field);
    TEXT_OPTIONS(X)
#undef X
#define X(tag, field)      \
    if (record->field > 0) \
        append_number_option(out, tag, record->field);
    NUMBER_OPTIONS(X)
#undef X
}

size_t record_begin(struct buffer *out, const struct record *record)
{
    char header[RECORD_HEADER_BYTES] = {0};
    memcpy(header, magic, sizeof magic);
    header[AT_KIND] = (char)record->kind;
    header[AT_FLAGS] =
        (char)((record->continues ? FLAG_CONTINUES : 0) | (record->is_binary ? FLAG_BINARY : 0) |
               (record->is_private ? FLAG_PRIVATE : 0) | (record->is_first ? FLAG_FIRST : 0) |
               (record->creates ? FLAG_CREATES : 0) | (record->is_public ? FLAG_PUBLIC : 0));
    header[AT_LIST_INDEX] = (char)record->list_index;
    store64(header + AT_POSITION, record->position);
    store64(header + AT_PREVIOUS, record->previous);
    store64(header + AT_TIME, record->time_us);
    store64(header + AT_EPOCH, record->id.epoch);
    store64(header + AT_NUMBER, record->id.number);
    store32(header + AT_TOPICS_LENGTH, record->topics.length);

    size_t start = out->length;
    buffer_append(out, header, sizeof header);
    buffer_append_text(out, record->topics);
    size_t options = out->length;
    append_options(out, record);
    if (!out->failed)
        store32(out->bytes + start + AT_OPTIONS_LENGTH, out->length - options);
    return start;
}

void record_end(struct buffer *out, size_t start)
{
    if (out->failed)
        return;
    char *record = out->bytes + start;
    size_t length = out->length - start;
    store32(record + AT_LENGTH, length);
    store32(record + AT_CRC, crc32c(record + AT_LENGTH, length - AT_LENGTH));
}

void record_add_secret(char *bytes, uint32_t secret)
{
    store32(bytes + AT_CRC, load32(bytes + AT_CRC) ^ secret);
}

void record_append_copy(struct buffer *out, const struct record *record, uint64_t previous,
                        uint32_t secret)
{
    size_t start = out->length;
    buffer_append_text(out, record_encoding(record));
    if (out->failed)
        return;
    store64(out->bytes + start + AT_PREVIOUS, previous);
    record_end(out, start);
    record_add_secret(out->bytes + start, secret);
}

uint64_t record_position_at(const char *bytes)
{
    return load64(bytes + AT_POSITION);
}

uint32_t record_length_at(const char *bytes)
{
    return load32(bytes + AT_LENGTH);
}

static void set_option(struct record *out, uint8_t found, struct text value)
{
#define X(tag, field)   \
    if (found == (tag)) \
        out->field = value;
    TEXT_OPTIONS(X)
#undef X
#define X(tag, field)                        \
    if (found == (tag) && value.length == 8) \
        out->field = load64(value.bytes);
    NUMBER_OPTIONS(X)
#undef X
}

static void read_options(struct text rest, struct record *out)
{
#define X(tag, field) out->field = TEXT_ABSENT;
    TEXT_OPTIONS(X)
#undef X
#define X(tag, field) out->field = 0;
    NUMBER_OPTIONS(X)
#undef X
    while (rest.length >= OPTION_HEADER_BYTES) {
        uint32_t header = load32(rest.bytes);
        struct text value = {rest.bytes + OPTION_HEADER_BYTES, header >> 8};
        if (value.length > rest.length - OPTION_HEADER_BYTES)
            return;
        set_option(out, header & 0xff, value);
        rest.bytes = value.bytes + value.length;
        rest.length -= OPTION_HEADER_BYTES + value.length;
    }
}

void record_view(const char *bytes, struct record *out)
{
    struct text topics = {bytes + RECORD_HEADER_BYTES, load32(bytes + AT_TOPICS_LENGTH)};
    struct text options = {topics.bytes + topics.length, load32(bytes + AT_OPTIONS_LENGTH)};
    const char *wire = options.bytes + options.length;

    out->length = load32(bytes + AT_LENGTH);
    out->kind = (uint8_t)bytes[AT_KIND];
    out->list_index = (uint8_t)bytes[AT_LIST_INDEX];
    out->continues = bytes[AT_FLAGS] & FLAG_CONTINUES;
    out->is_binary = bytes[AT_FLAGS] & FLAG_BINARY;
    out->is_private = bytes[AT_FLAGS] & FLAG_PRIVATE;
    out->is_public = bytes[AT_FLAGS] & FLAG_PUBLIC;
    out->is_first = bytes[AT_FLAGS] & FLAG_FIRST;
    out->creates = bytes[AT_FLAGS] & FLAG_CREATES;
    out->position = load64(bytes + AT_POSITION);
    out->previous = load64(bytes + AT_PREVIOUS);
    out->time_us = load64(bytes + AT_TIME);
    out->id = (struct event_id){load64(bytes + AT_EPOCH), load64(bytes + AT_NUMBER)};
    out->topics = topics;
    out->wire = (struct text){wire, (size_t)(bytes + out->length - wire)};
    read_options(options, out);
}

static enum record_search check(const char *at, size_t present, uint64_t beyond, uint32_t secret,
                                struct record *out)
{
    out->length = RECORD_HEADER_BYTES;
    if (present >= RECORD_HEADER_BYTES) {
        out->length = load32(at + AT_LENGTH);
        uint64_t least = (uint64_t)RECORD_HEADER_BYTES + load32(at + AT_TOPICS_LENGTH) +
                         load32(at + AT_OPTIONS_LENGTH);
        if (memcmp(at, magic, sizeof magic) != 0 || out->length < least ||
            out->length > RECORD_MAX_BYTES)
            return RECORD_NONE;
    }
    if (out->length > present)
        return out->length - present <= beyond ? RECORD_SHORT : RECORD_NONE;
    if ((load32(at + AT_CRC) ^ secret) != crc32c(at + AT_LENGTH, out->length - AT_LENGTH))
        return RECORD_NONE;
    record_view(at, out);
    return RECORD_FOUND;
}

enum record_search record_find(struct text bytes, uint64_t beyond, uint32_t secret, size_t *skipped,
                               struct record *out)
{
    for (size_t offset = 0; offset < bytes.length; offset++) {
        const char *at = memchr(bytes.bytes + offset, magic[0], bytes.length - offset);
        if (!at)
            break;
        offset = (size_t)(at - bytes.bytes);
        enum record_search result = check(at, bytes.length - offset, beyond, secret, out);
        if (result != RECORD_NONE) {
            *skipped = offset;
            return result;
        }
    }
    *skipped = bytes.length;
    out->length = RECORD_HEADER_BYTES;
    return beyond > 0 ? RECORD_SHORT : RECORD_NONE;
}

bool record_is_abandoned_end(const struct record *record)
{
    /* A topic cannot contain this text, because its quotes are escaped. */
    const struct text reason = TEXT(",\"reason\":\"abandoned\"}");
    return record->kind == RECORD_END &&
           memmem(record->wire.bytes, record->wire.length, reason.bytes, reason.length) != NULL;
}
