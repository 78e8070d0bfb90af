/* Creates a stream table and reads it. A faulty worker can write anything into the table, so every
 * offset, length and enum value is checked before it is used. */
#include "shm/streams/table_reader.h"

#include "base/model/topic.h"
#include "shm/region.h"
#include "shm/streams/table_layout.h"

#include <stdlib.h>
#include <unistd.h>

struct stream_table *stream_table_create(void)
{
    return stream_table_adopt(
        region_create("sse-broker-streams", sizeof(struct stream_table_layout)));
}

struct stream_table *stream_table_adopt(int fd)
{
    if (fd < 0)
        return NULL;
    struct stream_table *table = malloc(sizeof *table);
    if (!table) {
        close(fd);
        return NULL;
    }
    *table = (struct stream_table){region_map(fd, sizeof *table->layout, false), fd};
    if (!table->layout) {
        stream_table_destroy(table);
        return NULL;
    }
    return table;
}

int stream_table_descriptor(const struct stream_table *table)
{
    return table->fd;
}

void stream_table_destroy(struct stream_table *table)
{
    if (!table)
        return;
    region_unmap(table->layout, sizeof *table->layout);
    if (table->fd >= 0)
        close(table->fd);
    free(table);
}

static void read_words(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)to)[i] = __atomic_load_n((const uint64_t *)from + i, __ATOMIC_ACQUIRE);
}

void stream_table_read_loop_heartbeat(const struct stream_table *table, struct loop_heartbeat *out)
{
    read_words(out, &table->layout->loop_heartbeat, sizeof *out);
}

void stream_table_read_counters(const struct stream_table *table, struct stream_counters *out)
{
    /* The words are read in order. `opened` comes after `by_reason`, so it is never less than their
     * sum. */
    read_words(out, &table->layout->counters, sizeof *out);
}

const struct wake_filter *stream_table_wake_filter(const struct stream_table *table)
{
    return &table->layout->wake_filter;
}

const struct degradation_table *stream_table_degradations(const struct stream_table *table)
{
    return &table->layout->degradations;
}

const struct refusal_log *stream_table_refusals(const struct stream_table *table)
{
    return &table->layout->refusals;
}

uint32_t stream_table_high_water(const struct stream_table *table)
{
    return (uint32_t)min_u64(table->layout->high_water, STREAM_TABLE_MAX_SLOTS);
}

bool stream_table_is_live(const struct stream_table *table, uint32_t index)
{
    return index < STREAM_TABLE_MAX_SLOTS &&
           word_status(table->layout->slots[index].word).state != STATE_FREE;
}

static uint32_t next_marked_slot(const struct stream_table *table, const uint64_t *bitmap,
                                 uint32_t from)
{
    uint32_t end = stream_table_high_water(table);
    for (uint32_t index = from; index < end; index = (index / 64 + 1) * 64) {
        uint64_t bits = SHARED_LOAD(bitmap[index / 64]) >> index % 64;
        if (bits)
            return index + (uint32_t)__builtin_ctzll(bits);
    }
    return UINT32_MAX;
}

uint32_t stream_table_next_live(const struct stream_table *table, uint32_t from)
{
    uint32_t index = next_marked_slot(table, table->layout->may_be_live, from);
    while (index != UINT32_MAX && !stream_table_is_live(table, index))
        index = next_marked_slot(table, table->layout->may_be_live, index + 1);
    return index;
}

uint32_t stream_table_next_with_cause(const struct stream_table *table, uint32_t from)
{
    return next_marked_slot(table, table->layout->has_cause, from);
}

static bool is_valid_status(struct stream_status status)
{
    return status.state < STATE_COUNT && status.reason < REASON_COUNT &&
           (status.state != STATE_FREE || status.reason != REASON_NONE);
}

static bool copy_text(const struct stream_table *table, const struct stream_slot *slot,
                      uint8_t flags, struct stream_snapshot *out, struct buffer *text)
{
    uint64_t offset = SHARED_LOAD(slot->text_offset), length = SHARED_LOAD(slot->text_length);
    size_t client_length = flags & SLOT_FORWARDED ? sizeof out->identity.client : 0;
    size_t subject_length = SHARED_LOAD(slot->subject_length);
    if (length > SLOT_MAX_TEXT_BYTES || offset + length > STREAM_TABLE_TEXT_BYTES ||
        client_length + subject_length > length)
        return false;
    buffer_clear(text);
    buffer_append(text, table->layout->text + offset, length);
    if (text->failed)
        return false;

    struct text rest = buffer_text(text);
    memcpy(&out->identity.client, rest.bytes, client_length);
    rest = text_skip(rest, client_length);
    struct text cursor = TEXT_ABSENT;
    if ((flags & SLOT_RESUMED) && (!text_split(&rest, '\0', &cursor) || !rest.bytes ||
                                   cursor.length >= EVENT_ID_BYTES || rest.length < subject_length))
        return false;
    text_copy(out->identity.resumed_from, cursor);
    if (flags & SLOT_HAS_SUBJECT)
        out->identity.subject = (struct text){rest.bytes, subject_length};
    out->selectors = text_skip(rest, subject_length);
    return true;
}

static struct socket_identity read_socket(const struct stream_table_layout *layout, uint32_t index)
{
    const struct slot_socket stored = layout->slots[index].socket;
    struct socket_identity socket = {.cookie = stored.cookie, .family = stored.family};
    if (stored.family == AF_UNIX) {
        socket.inode = stored.inode;
        return socket;
    }
    socket.local_port = stored.local_port;
    socket.peer_port = stored.peer_port;
    socket.local_ip = ip_from_bytes(stored.local_tail, IP_TAIL_BYTES);
    socket.peer_ip = ip_from_bytes(stored.peer_tail, IP_TAIL_BYTES);
    if (stored.has_heads) {
        memcpy(socket.local_ip.bytes, layout->address_heads[index].local, IP_HEAD_BYTES);
        memcpy(socket.peer_ip.bytes, layout->address_heads[index].peer, IP_HEAD_BYTES);
    }
    return socket;
}

static void add_step(struct stream_snapshot *out, enum stream_state state, uint64_t at_ms)
{
    out->state_history[out->state_history_length].state = state;
    out->state_history[out->state_history_length++].at_ms = at_ms;
}

static void copy_state_history(const struct stream_slot *slot, struct stream_snapshot *out)
{
    add_step(out, STATE_OPENING, out->opened_ms);
    for (size_t i = 0; i < COUNT_OF(slot->steps); i++) {
        uint64_t step = SHARED_LOAD(slot->steps[i]);
        if (step != 0 && (step & 0xff) < STATE_COUNT)
            add_step(out, step & 0xff, step >> 8);
    }
}

bool stream_table_snapshot(const struct stream_table *table, uint32_t index,
                           struct stream_snapshot *out, struct buffer *text)
{
    if (index >= stream_table_high_water(table))
        return false;
    const struct stream_slot *slot = &table->layout->slots[index];
    uint64_t word = slot->word;
    if (!is_valid_status(word_status(word)))
        return false;

    uint8_t flags = SHARED_LOAD(slot->flags);
    uint64_t cause = SHARED_LOAD(slot->cause), gaps = SHARED_LOAD(slot->gaps);
    uint64_t next_position = SHARED_LOAD(slot->next_position);
    *out = (struct stream_snapshot){
        .handle = {index, word_generation(word)},
        .status = word_status(word),
        .identity = {.socket = read_socket(table->layout, index),
                     .protocol = SHARED_LOAD(slot->protocol),
                     .tls = flags & SLOT_TLS,
                     .forwarded = flags & SLOT_FORWARDED,
                     .opened_position = SHARED_LOAD(slot->opened_position),
                     .replays = flags & SLOT_REPLAYS,
                     .skips = flags & SLOT_SKIPS,
                     .conflates = flags & SLOT_CONFLATES,
                     .has_patterns = flags & SLOT_HAS_PATTERNS},
        .opened_ms = SHARED_LOAD(slot->opened_ms),
        .events = SHARED_LOAD(slot->events),
        .bytes = SHARED_LOAD(slot->bytes),
        .behind = SHARED_LOAD(slot->behind),
        .was_served = next_position > 0,
        .last_position = next_position - (next_position > 0),
        .gaps = gaps & UINT16_MAX,
        .gap_position = gaps >> 16,
        .deadline_ms = SHARED_LOAD(slot->deadline_ms),
        .cause = cause & 0xff,
        .cause_since_ms = cause >> 8,
    };
    copy_state_history(slot, out);
    if (out->identity.protocol >= PROTOCOL_COUNT || out->cause >= CAUSE_COUNT ||
        (text && !copy_text(table, slot, flags, out, text)))
        return false;
    atomic_thread_fence(memory_order_acquire);
    return word_generation(slot->word) == out->handle.generation;
}

uint64_t stream_table_ring_count(const struct stream_table *table, enum stream_table_ring ring)
{
    return table->layout->rings[ring].head;
}

bool stream_table_ring_read(const struct stream_table *table, enum stream_table_ring ring,
                            uint64_t position, struct stream_handle *out)
{
    if (position >= stream_table_ring_count(table, ring))
        return false;
    uint64_t entry = table->layout->rings[ring].handles[position % STREAM_TABLE_RING_ENTRIES];
    *out = (struct stream_handle){(uint32_t)entry, (uint32_t)(entry >> 32)};
    return stream_table_ring_count(table, ring) - position < STREAM_TABLE_RING_ENTRIES;
}

bool snapshot_matches(const struct stream_snapshot *snapshot, struct text topic,
                      struct text subject)
{
    struct text own_subject = snapshot->identity.subject;
    if (subject.bytes && !(own_subject.bytes && text_equals(own_subject, subject)))
        return false;
    if (!topic.bytes)
        return true;
    struct text grants = topic;
    text_split(&grants, '\n', &topic);
    bool has_topic = false;
    for (struct text rest = snapshot->selectors, selector; text_split(&rest, '\n', &selector);)
        has_topic |= text_equals(selector, topic);
    if (!has_topic || !grants.bytes)
        return has_topic;
    for (struct text rest = snapshot->selectors, selector; text_split(&rest, '\n', &selector);)
        if (!any_selector_covers(grants, selector))
            return false;
    return true;
}
