/* The index lists a stream's positions, but not their offsets, which only the records hold. So a
 * seek counts back from the tail if the offset is near it, and otherwise bisects the positions.
 * Record numbers have no holes, which is how a reader notices a record that was lost. */
#include "shm/topics/durable_reader.h"

#include "base/util/varint.h"
#include "shm/topics/index_reader.h"

/* How many entries that are unreadable, or not the stream's records, one step may pass. */
#define MAX_SKIPPED 256

_Static_assert(3 * VARINT_MAX_BYTES + DURABLE_STATE_MAX_BYTES <= INDEX_VALUE_MAX_BYTES,
               "any view fits in a value");

struct text durable_view_key(struct text name, struct key_bytes *out)
{
    out->bytes[0] = KEYS_DURABLE;
    text_copy(out->bytes + 1, name);
    return (struct text){out->bytes, 1 + name.length};
}

void durable_view_encode(const struct topic_row *row, struct text settings, struct index_value *out)
{
    char *end = varint_write(out->bytes, row->created);
    end = varint_write(end, row->settings);
    end = varint_write(end, row->last_event);
    out->length = (size_t)(end - out->bytes) + text_copy(end, settings).length;
}

bool durable_view_decode(struct text value, struct durable_view *out)
{
    struct binary_reader reader = {.rest = value};
    out->created = varint_read(&reader);
    out->position = varint_read(&reader);
    out->last_event = varint_read(&reader);
    return !reader.failed && durable_state_decode(reader.rest, &out->state);
}

enum index_result durable_view_load(struct index_reader *index, struct text name,
                                    struct durable_view *out)
{
    struct key_bytes bytes;
    struct index_key key = index_reader_key(index, durable_view_key(name, &bytes));
    enum index_result result = index_reader_get(index, &key, &out->storage);
    out->created = out->position = 0;
    if (result != INDEX_OK || out->storage.length == 0)
        return result;
    return durable_view_decode(index_value_text(&out->storage), out) ? INDEX_OK : INDEX_DAMAGED;
}

static void move_to(struct durable_reader *reader, struct durable_offset offset, uint64_t position)
{
    reader->offset = offset;
    reader->position = position;
    reader->count = reader->taken = 0;
}

static void move_to_start(struct durable_reader *reader)
{
    move_to(reader, (struct durable_offset){reader->view.state.origin, 0},
            reader->view.created - 1);
}

enum durable_result durable_reader_open(struct durable_reader *reader)
{
    struct durable_view *view = &reader->view;
    if (topic_reader_row(reader->topics, reader->name, &reader->row) != INDEX_OK)
        return DURABLE_RETRY;
    if (reader->row.settings == 0)
        return DURABLE_MISSING;
    /* The master may be in the middle of a commit. */
    if (durable_view_load(topic_reader_index(reader->topics), reader->name, view) != INDEX_OK ||
        view->created != reader->row.created || view->position > log_reader_committed(reader->log))
        return DURABLE_RETRY;
    move_to_start(reader);
    return DURABLE_OK;
}

/* Reads the first of the stream's records after reader->position, up to `through`, and moves past
 * it. `page_size` says how many positions to look up at once. */
static enum durable_result read_any(struct durable_reader *reader, uint64_t through,
                                    size_t page_size, struct text *record)
{
    for (size_t skipped = 0; skipped < MAX_SKIPPED && reader->position < through; skipped++) {
        if (reader->taken == reader->count) {
            struct position_page page = {reader->positions, .capacity = page_size};
            if (topic_reader_forwards(reader->topics, reader->name, reader->position, through,
                                      &page) != INDEX_OK)
                return DURABLE_RETRY;
            reader->count = page.count;
            reader->taken = 0;
            if (page.count == 0) {
                reader->position = page.done ? through : page.resume;
                continue;
            }
        }
        struct log_entry entry;
        struct durable_state state;
        enum log_step step = log_reader_read(reader->log, reader->positions[reader->taken], &entry);
        if (step == LOG_RETRY || step == LOG_END)
            return DURABLE_RETRY;
        reader->position = reader->positions[reader->taken++];
        if (step == LOG_ENTRY && entry.record->is_binary &&
            durable_state_decode(entry.record->settings, &state)) {
            reader->offset = state.tail;
            reader->split = state.split;
            *record = entry.wire;
            return DURABLE_OK;
        }
    }
    return DURABLE_GONE;
}

enum durable_result durable_reader_next(struct durable_reader *reader, struct text *record)
{
    struct durable_offset offset = reader->offset;
    uint64_t position = reader->position;
    enum durable_result result =
        read_any(reader, reader->view.last_event, DURABLE_PAGE_POSITIONS, record);
    if (result == DURABLE_OK && reader->offset.number != offset.number + 1)
        result = DURABLE_GONE;
    if (result != DURABLE_OK)
        move_to(reader, offset, position);
    return result;
}

/* The position that the record with this number has if none after it is lost; 0 if it is far from
 * the tail. */
static uint64_t count_back(struct durable_reader *reader, uint64_t number)
{
    const struct durable_view *view = &reader->view;
    struct position_page page = {reader->positions,
                                 .capacity = view->state.tail.number - number + 1};
    bool is_found = page.capacity <= DURABLE_PAGE_POSITIONS &&
                    topic_reader_backwards(reader->topics, reader->name, view->created - 1,
                                           view->last_event, &page) == INDEX_OK &&
                    page.count == page.capacity;
    return is_found ? page.positions[page.count - 1] : 0;
}

/* Moves past the record with this number. */
static enum durable_result find_record(struct durable_reader *reader, uint64_t number)
{
    uint64_t low = reader->view.created - 1, high = reader->view.last_event;
    for (uint64_t guess = count_back(reader, number); low < high; guess = 0) {
        uint64_t middle = guess > 0 ? guess - 1 : low + (high - low) / 2;
        struct text record;
        move_to(reader, reader->offset, middle);
        enum durable_result result = read_any(reader, high, 1, &record);
        if (result == DURABLE_RETRY || (result == DURABLE_OK && reader->offset.number == number))
            return result;
        if (result == DURABLE_OK && reader->offset.number < number)
            low = reader->position;
        else
            high = middle;
    }
    return DURABLE_GONE;
}

enum durable_result durable_reader_seek(struct durable_reader *reader, struct durable_offset offset)
{
    const struct durable_view *view = &reader->view;
    struct durable_offset tail = view->state.tail;
    move_to_start(reader);
    if (offset.number == 0 && (offset.era == 0 || offset.era == view->state.origin))
        return DURABLE_OK;
    if (offset.era > tail.era || (offset.era == tail.era && offset.number > tail.number))
        return DURABLE_PAST_TAIL;
    if (offset.number == 0 || offset.number > tail.number || offset.era < view->state.origin)
        return DURABLE_GONE;
    enum durable_result result = DURABLE_OK;
    if (offset.number == tail.number)
        move_to(reader, tail, view->last_event);
    else
        result = find_record(reader, offset.number);
    return result == DURABLE_OK && reader->offset.era != offset.era ? DURABLE_GONE : result;
}
