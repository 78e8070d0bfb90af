/* A stored row is a varint with one bit for each field that is not zero, followed by those fields
 * as varints. A position is stored as its difference from the position before it, which usually
 * takes one byte. */
#include "shm/topics/row.h"

#include "base/util/varint.h"

/* In the order of their bits. This order is part of the history format: add fields at the end. */
#define ROW_FIELDS(POSITION, NUMBER) \
    POSITION(last_event)             \
    POSITION(created)                \
    NUMBER(events)                   \
    NUMBER(bytes)                    \
    NUMBER(written_ms)               \
    NUMBER(rate_events[0])           \
    NUMBER(last_event_bytes)         \
    POSITION(evicted)                \
    NUMBER(empty_ms)                 \
    NUMBER(topics)                   \
    NUMBER(rate_events[1])           \
    POSITION(end)                    \
    NUMBER(flags)                    \
    NUMBER(finish_after_ms)          \
    NUMBER(ttl_ms)                   \
    NUMBER(timer_ms)                 \
    NUMBER(silent_since_ms)          \
    NUMBER(last_event_list)          \
    NUMBER(end_list)                 \
    NUMBER(end_bytes)                \
    POSITION(kept_event)             \
    POSITION(kept_end)               \
    POSITION(trimmed)                \
    POSITION(erased)                 \
    POSITION(deleted)                \
    POSITION(first_readable)         \
    POSITION(released)               \
    POSITION(forgotten)              \
    NUMBER(tenant_eviction)          \
    POSITION(erased_by)              \
    POSITION(settings)

_Static_assert((sizeof(struct topic_row) / 8 + 1) * VARINT_MAX_BYTES <= TOPIC_ROW_MAX_BYTES,
               "any row can be encoded");

static char *write_number(char *out, uint64_t number)
{
    return number ? varint_write(out, number) : out;
}

/* The sign of the difference goes in the lowest bit. */
static char *write_position(char *out, uint64_t position, uint64_t *previous)
{
    if (position == 0)
        return out;
    uint64_t difference = position - *previous;
    *previous = position;
    return varint_write(out, difference << 1 ^ (0 - (difference >> 63)));
}

size_t topic_row_encode(const struct topic_row *row, char out[TOPIC_ROW_MAX_BYTES])
{
    uint64_t present = 0, previous = 0;
    unsigned bit = 0;
#define MARK(field) present |= (uint64_t)(row->field != 0) << bit++;
    ROW_FIELDS(MARK, MARK)
    char *end = varint_write(out, present);
#define WRITE_POSITION(field) end = write_position(end, row->field, &previous);
#define WRITE_NUMBER(field) end = write_number(end, row->field);
    ROW_FIELDS(WRITE_POSITION, WRITE_NUMBER)
    return (size_t)(end - out);
}

struct row_decoder {
    struct binary_reader reader;
    uint64_t present, previous;
};

static inline uint64_t read_field(struct row_decoder *decoder, bool is_position)
{
    bool is_present = decoder->present & 1;
    decoder->present >>= 1;
    if (!is_present)
        return 0;
    uint64_t code = varint_read(&decoder->reader);
    return is_position ? decoder->previous += code >> 1 ^ (0 - (code & 1)) : code;
}

bool topic_row_decode(struct text encoded, struct topic_row *out)
{
    struct row_decoder decoder = {.reader.rest = encoded};
    decoder.present = varint_read(&decoder.reader);
#define READ_POSITION(field) out->field = read_field(&decoder, true);
#define READ_NUMBER(field) out->field = read_field(&decoder, false);
    ROW_FIELDS(READ_POSITION, READ_NUMBER)
    return !decoder.reader.failed;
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
