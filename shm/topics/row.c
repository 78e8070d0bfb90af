/* A stored row is a varint with one bit for each field that is not zero, followed by those fields
 * as varints. A position is stored as its difference from the position before it, which usually
 * takes one byte. */
#include "shm/topics/row.h"

#include "base/util/varint.h"

#define POSITION(field)                         \
    {                                           \
        offsetof(struct topic_row, field), true \
    }
#define NUMBER(field)                            \
    {                                            \
        offsetof(struct topic_row, field), false \
    }

/* In the order of their bits. This order is part of the history format: add fields at the end. */
static const struct row_field {
    uint8_t offset;
    bool is_position;
} fields[] = {
    POSITION(last_event),
    POSITION(created),
    NUMBER(events),
    NUMBER(bytes),
    NUMBER(written_ms),
    NUMBER(rate_events[0]),
    NUMBER(last_event_bytes),
    POSITION(evicted),
    NUMBER(empty_ms),
    NUMBER(topics),
    NUMBER(rate_events[1]),
    POSITION(end),
    NUMBER(flags),
    NUMBER(finish_after_ms),
    NUMBER(ttl_ms),
    NUMBER(timer_ms),
    NUMBER(silent_since_ms),
    NUMBER(last_event_list),
    NUMBER(end_list),
    NUMBER(end_bytes),
    POSITION(kept_event),
    POSITION(kept_end),
    POSITION(trimmed),
    POSITION(erased),
    POSITION(deleted),
    POSITION(first_readable),
    POSITION(released),
    POSITION(forgotten),
    NUMBER(tenant_eviction),
    POSITION(erased_by),
    POSITION(settings),
};

_Static_assert(COUNT_OF(fields) * sizeof(uint64_t) == sizeof(struct topic_row),
               "every field is listed");
_Static_assert((COUNT_OF(fields) + 1) * VARINT_MAX_BYTES <= TOPIC_ROW_MAX_BYTES,
               "any row can be encoded");

static uint64_t value_of(const struct topic_row *row, struct row_field field)
{
    uint64_t value;
    memcpy(&value, (const char *)row + field.offset, sizeof value);
    return value;
}

size_t topic_row_encode(const struct topic_row *row, char out[TOPIC_ROW_MAX_BYTES])
{
    uint64_t present = 0, previous = 0;
    /* Unrolled, this loop has constant offsets. */
#pragma GCC unroll 64
    for (size_t bit = 0; bit < COUNT_OF(fields); bit++)
        present |= (uint64_t)(value_of(row, fields[bit]) != 0) << bit;
    char *end = varint_write(out, present);
    for (; present; present &= present - 1) {
        struct row_field field = fields[__builtin_ctzll(present)];
        uint64_t code = value_of(row, field);
        if (field.is_position) {
            uint64_t difference = code - previous;
            previous = code;
            /* The sign of the difference goes in the lowest bit. */
            code = difference << 1 ^ (0 - (difference >> 63));
        }
        end = varint_write(end, code);
    }
    return (size_t)(end - out);
}

bool topic_row_decode(struct text encoded, struct topic_row *out)
{
    struct binary_reader reader = {.rest = encoded};
    uint64_t previous = 0, known = (UINT64_C(1) << COUNT_OF(fields)) - 1;
    *out = (struct topic_row){0};
    for (uint64_t present = varint_read(&reader) & known; present; present &= present - 1) {
        struct row_field field = fields[__builtin_ctzll(present)];
        uint64_t value = varint_read(&reader);
        if (field.is_position)
            value = previous += value >> 1 ^ (0 - (value & 1));
        memcpy((char *)out + field.offset, &value, sizeof value);
    }
    return !reader.failed;
}

enum topic_visibility topic_row_visibility(const struct topic_row *row, uint64_t position,
                                           bool past_eviction)
{
    if (position <= row->deleted || position <= row->erased)
        return TOPIC_ERASED;
    if (position < row->first_readable)
        return position <= row->evicted ? TOPIC_EVICTED : TOPIC_TRIMMED;
    if (past_eviction && position != row->kept_event && position != row->kept_end)
        return TOPIC_EVICTED;
    return TOPIC_READABLE;
}

bool topic_row_holds(const struct topic_row *row, uint64_t position, bool past_eviction)
{
    if (past_eviction)
        return position == row->kept_event || position == row->kept_end;
    return (row->created > 0 || row->deleted > 0) && position > row->released &&
           (position >= row->created || row->deleted > 0);
}

void topic_row_delete(struct topic_row *row, uint64_t position)
{
    *row = (struct topic_row){
        .erased = max_u64(row->erased, max_u64(row->last_event, row->end)),
        .erased_by = row->last_event > 0 || row->end > 0 ? position : row->erased_by,
        .deleted = position,
        .first_readable = position,
        .empty_ms = row->empty_ms,
        .released = row->released,
        .kept_event = row->kept_event,
        .kept_end = row->kept_end,
        .forgotten = row->forgotten,
    };
}

uint64_t topic_row_last_position(const struct topic_row *row)
{
    return max_u64(max_u64(row->evicted, row->trimmed), max_u64(row->erased, row->forgotten));
}

double topic_row_rate(const struct topic_row *row, uint64_t now_ms)
{
    /* A window one period long slides over the counts, each taken as evenly spread. */
    uint64_t period_start_ms = row->written_ms - row->written_ms % TOPIC_RATE_PERIOD_MS;
    double periods = ((double)now_ms - (double)period_start_ms) / TOPIC_RATE_PERIOD_MS, events = 0;
    for (int i = 0; i < 2; i++) {
        double share = 2 - i - periods;
        events += (double)row->rate_events[i] * (share > 1 ? 1 : share > 0 ? share : 0);
    }
    return events * 1000 / TOPIC_RATE_PERIOD_MS;
}
