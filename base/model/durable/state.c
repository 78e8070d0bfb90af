/* Encodes a durable stream's state and its offsets, and works out how long the stream lives. */
#include "base/model/durable/state.h"

#include "base/model/topic.h"
#include "base/util/rfc3339.h"
#include "base/util/varint.h"

#define OFFSET_DIGITS 16
#define LONGEST_TTL_S (UINT64_C(100) * 365 * 86400)
#define LONGEST_RENEWAL_INTERVAL_MS 60000

/* This order is part of the history format. The split characters follow, if there are any. */
#define STATE_FIELDS(NUMBER, STRING)             \
    NUMBER(generation)                           \
    NUMBER(version)                              \
    NUMBER(origin)                               \
    NUMBER(tail.era)                             \
    NUMBER(tail.number)                          \
    NUMBER(flags)                                \
    NUMBER(ttl_s)                                \
    NUMBER(closed_by)                            \
    NUMBER(forks)                                \
    NUMBER(source_generation)                    \
    NUMBER(fork_offset.era)                      \
    NUMBER(fork_offset.number)                   \
    NUMBER(sub_offset)                           \
    STRING(content_type, DURABLE_TYPE_MAX_BYTES) \
    STRING(deadline, DURABLE_DEADLINE_MAX_BYTES) \
    STRING(sequence, DURABLE_SEQUENCE_MAX_BYTES) \
    STRING(source, DURABLE_NAME_MAX_BYTES)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define NUMBER_BYTES(field) +VARINT_MAX_BYTES
#define STRING_BYTES(field, limit) +2 + (limit)
/* NOLINTEND(bugprone-macro-parentheses) */
_Static_assert(0 STATE_FIELDS(NUMBER_BYTES, STRING_BYTES) + sizeof(struct split_characters) <=
                   DURABLE_STATE_MAX_BYTES,
               "any state can be encoded");

static void write_digits(uint64_t number, char *out)
{
    for (size_t i = OFFSET_DIGITS; i-- > 0; number /= 10)
        out[i] = (char)('0' + number % 10);
}

struct text durable_offset_format(struct durable_offset offset, char out[DURABLE_OFFSET_BYTES])
{
    write_digits(offset.era, out);
    out[OFFSET_DIGITS] = '_';
    write_digits(offset.number, out + OFFSET_DIGITS + 1);
    return (struct text){out, DURABLE_OFFSET_BYTES};
}

bool durable_offset_parse(struct text text, struct durable_offset *out)
{
    return text.length == DURABLE_OFFSET_BYTES && text.bytes[OFFSET_DIGITS] == '_' &&
           text_to_u64((struct text){text.bytes, OFFSET_DIGITS}, &out->era) &&
           text_to_u64(text_skip(text, OFFSET_DIGITS + 1), &out->number);
}

static char *write_string(char *out, struct text text)
{
    out = varint_write(out, text.length);
    return out + text_copy(out, text).length;
}

struct text durable_state_encode(const struct durable_state *state,
                                 char out[DURABLE_STATE_MAX_BYTES])
{
    char *end = out;
#define WRITE_NUMBER(field) end = varint_write(end, state->field);
#define WRITE_STRING(field, limit) end = write_string(end, state->field);
    STATE_FIELDS(WRITE_NUMBER, WRITE_STRING)
    if (state->split.before.length > 0 || state->split.after.length > 0) {
        end = write_string(end, partial_character_text(&state->split.before));
        end = write_string(end, partial_character_text(&state->split.after));
    }
    return (struct text){out, (size_t)(end - out)};
}

static struct text read_string(struct binary_reader *reader, size_t limit)
{
    uint64_t length = varint_read(reader);
    reader->failed |= length > limit;
    return binary_get_bytes(reader, min_u64(length, limit));
}

static void read_partial_character(struct binary_reader *reader, struct partial_character *out)
{
    out->length = (uint8_t)text_copy(out->bytes, read_string(reader, sizeof out->bytes)).length;
}

bool durable_state_decode(struct text encoded, struct durable_state *out)
{
    struct binary_reader reader = {.rest = encoded};
#define READ_NUMBER(field) out->field = varint_read(&reader);
#define READ_STRING(field, limit) out->field = read_string(&reader, limit);
    STATE_FIELDS(READ_NUMBER, READ_STRING)
    out->split = (struct split_characters){0};
    if (reader.rest.length > 0) {
        read_partial_character(&reader, &out->split.before);
        read_partial_character(&reader, &out->split.after);
    }
    return !reader.failed && encoded.length <= DURABLE_STATE_MAX_BYTES;
}

static uint64_t ttl_ms(const struct durable_state *state)
{
    return min_u64(state->ttl_s, LONGEST_TTL_S) * 1000;
}

uint64_t durable_renewal_interval_ms(const struct durable_state *state)
{
    return min_u64(ttl_ms(state) / 10, LONGEST_RENEWAL_INTERVAL_MS);
}

uint64_t durable_lifetime_ms(const struct durable_state *state, uint64_t now_ms)
{
    /* A deleted stream stays while it has forks. 1 means "at once", because 0 means "never". */
    if (state->flags & DURABLE_DELETED)
        return state->forks == 0 ? 1 : 0;
    if (state->flags & DURABLE_HAS_TTL)
        return max_u64(ttl_ms(state) + durable_renewal_interval_ms(state), 1);
    uint64_t deadline_us;
    if (state->deadline.length == 0 || !rfc3339_parse(state->deadline, &deadline_us))
        return 0;
    return deadline_us / 1000 > now_ms ? deadline_us / 1000 - now_ms : 1;
}

const char *durable_name_error(struct text name)
{
    if (name.length > DURABLE_NAME_MAX_BYTES)
        return "is longer than 512 bytes";
    for (struct text rest = name, segment; text_split(&rest, '/', &segment);)
        if (text_equals(segment, TEXT("__ds")))
            return "has the segment __ds, which the protocol reserves";
    return topic_error(name);
}
