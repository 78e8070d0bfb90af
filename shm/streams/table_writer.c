/* Allocates the slots and text blocks of a worker's stream table, and updates them and the
 * counters. table_layout.h explains the order of stores that lets the master read without a
 * lock. */
#include "shm/streams/table_writer.h"

#include "base/util/clock.h"
#include "shm/region.h"
#include "shm/streams/table_layout.h"

#include <assert.h>
#include <stdlib.h>

/* Text lives in blocks whose sizes are powers of two, with a free list for each size. */
#define LEAST_BLOCK_BITS 4
#define BLOCK_SIZES 18
#define NONE UINT32_MAX
#define NEXT_FREE_BYTES (STREAM_TABLE_MAX_SLOTS * sizeof(uint32_t))

static_assert(1U << (LEAST_BLOCK_BITS + BLOCK_SIZES - 1) == SLOT_MAX_TEXT_BYTES, "a size for all");

struct stream_table_writer {
    struct stream_table table;
    /* A queue of free slots, oldest first, linked through `next_free`. */
    uint32_t *next_free;
    uint32_t first_free, last_free, free_count;
    /* A free block starts with the offset of the next one. */
    uint32_t free_blocks[BLOCK_SIZES];
    uint32_t text_used;
};

struct stream_table_writer *stream_table_writer_open(int fd)
{
    struct stream_table_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->table =
        (struct stream_table){region_map(fd, sizeof(struct stream_table_layout), true), -1};
    writer->next_free = region_map(-1, NEXT_FREE_BYTES, true);
    if (!writer->table.layout || !writer->next_free) {
        stream_table_writer_close(writer);
        return NULL;
    }
    for (size_t i = 0; i < BLOCK_SIZES; i++)
        writer->free_blocks[i] = NONE;
    return writer;
}

void stream_table_writer_close(struct stream_table_writer *writer)
{
    if (!writer)
        return;
    region_unmap(writer->table.layout, sizeof(struct stream_table_layout));
    region_unmap(writer->next_free, NEXT_FREE_BYTES);
    free(writer);
}

const struct stream_table *stream_table_writer_table(const struct stream_table_writer *writer)
{
    return &writer->table;
}

struct stream_counters *stream_table_writer_counters(struct stream_table_writer *writer)
{
    return &writer->table.layout->counters;
}

struct wake_filter *stream_table_writer_wake_filter(struct stream_table_writer *writer)
{
    return &writer->table.layout->wake_filter;
}

struct degradation_table *stream_table_writer_degradations(struct stream_table_writer *writer)
{
    return &writer->table.layout->degradations;
}

struct refusal_log *stream_table_writer_refusals(struct stream_table_writer *writer)
{
    return &writer->table.layout->refusals;
}

static struct stream_slot *slot_at(const struct stream_table_writer *writer, uint32_t index)
{
    return &writer->table.layout->slots[index];
}

void stream_table_set_loop_heartbeat(struct stream_table_writer *writer,
                                     const struct loop_heartbeat *loop_heartbeat)
{
    struct loop_heartbeat *shared = &writer->table.layout->loop_heartbeat;
    SHARED_STORE(shared->caught_up_ms, loop_heartbeat->caught_up_ms);
    SHARED_STORE(shared->lag_us, loop_heartbeat->lag_us);
    SHARED_STORE(shared->ticks, loop_heartbeat->ticks);
    SHARED_STORE(shared->tick_ms, loop_heartbeat->tick_ms);
}

static void observe(struct histogram *histogram, const uint64_t *bounds, uint64_t us)
{
    size_t bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && us > bounds[bucket])
        bucket++;
    counter_add(&histogram->buckets[bucket], 1);
    counter_add(&histogram->sum_us, (int64_t)us);
}

void stream_table_observe_latency(struct stream_table_writer *writer, uint64_t us)
{
    static const uint64_t bounds[HISTOGRAM_BOUNDS] = LATENCY_BOUNDS_US;
    observe(&stream_table_writer_counters(writer)->latency, bounds, us);
}

static unsigned block_size_of(size_t length)
{
    unsigned size = 0;
    while ((size_t)1 << (LEAST_BLOCK_BITS + size) < length)
        size++;
    return size;
}

static uint32_t allocate_block(struct stream_table_writer *writer, size_t length)
{
    if (length > SLOT_MAX_TEXT_BYTES)
        return NONE;
    unsigned size = block_size_of(length);
    uint32_t offset = writer->free_blocks[size], bytes = 1U << (LEAST_BLOCK_BITS + size);
    if (offset != NONE) {
        memcpy(&writer->free_blocks[size], writer->table.layout->text + offset, sizeof offset);
    } else if (bytes <= STREAM_TABLE_TEXT_BYTES - writer->text_used) {
        offset = writer->text_used;
        writer->text_used += bytes;
    }
    return offset;
}

static void free_block(struct stream_table_writer *writer, uint32_t offset, size_t length)
{
    uint32_t *first = &writer->free_blocks[block_size_of(length)];
    memcpy(writer->table.layout->text + offset, first, sizeof *first);
    *first = offset;
}

/* Allocates a slot and advances its generation. Readers skip it until it is OPENING. Returns NONE
 * if the table is full. */
static uint32_t allocate_slot(struct stream_table_writer *writer)
{
    struct stream_table_layout *layout = writer->table.layout;
    bool reuse = writer->free_count > STREAM_TABLE_KEPT_ENDED;
    uint32_t index = reuse ? writer->first_free : layout->high_water;
    if (index == STREAM_TABLE_MAX_SLOTS)
        return NONE;
    struct stream_slot *slot = slot_at(writer, index);
    uint64_t word = word_make(word_generation(slot->word) + 1, (struct stream_status){0});
    atomic_store_explicit(&slot->word, word, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    if (reuse) {
        writer->first_free = writer->next_free[index];
        writer->free_count--;
        free_block(writer, slot->text_offset, slot->text_length);
    } else {
        atomic_store_explicit(&layout->high_water, index + 1, memory_order_release);
    }
    return index;
}

static void free_slot(struct stream_table_writer *writer, uint32_t index)
{
    if (writer->free_count++ == 0)
        writer->first_free = index;
    else
        writer->next_free[writer->last_free] = index;
    writer->last_free = index;
}

static void push_ring(struct stream_table_writer *writer, enum stream_table_ring ring,
                      struct stream_handle handle)
{
    struct stream_table_layout *layout = writer->table.layout;
    uint64_t head = layout->rings[ring].head;
    atomic_store_explicit(&layout->rings[ring].handles[head % STREAM_TABLE_RING_ENTRIES],
                          (uint64_t)handle.generation << 32 | handle.index, memory_order_release);
    atomic_store_explicit(&layout->rings[ring].head, head + 1, memory_order_release);
}

static void write_text(char *to, const struct stream_identity *identity,
                       const struct text *selectors, size_t selector_count)
{
    if (identity->forwarded)
        to = mempcpy(to, &identity->client, sizeof identity->client);
    if (identity->resumed_from[0])
        to = stpcpy(to, identity->resumed_from) + 1;
    if (identity->subject.bytes)
        to = mempcpy(to, identity->subject.bytes, identity->subject.length);
    for (size_t i = 0; i < selector_count; i++) {
        if (i > 0)
            *to++ = '\n';
        to = mempcpy(to, selectors[i].bytes, selectors[i].length);
    }
}

static void write_identity(struct stream_slot *slot, const struct stream_identity *identity,
                           uint64_t now_ms)
{
    slot->events = slot->bytes = slot->deadline_ms = slot->cause = slot->behind = 0;
    slot->next_position = slot->gaps = 0;
    memset(slot->steps, 0, sizeof slot->steps);
    slot->subject_length = (uint16_t)identity->subject.length;
    slot->protocol = identity->protocol;
    slot->flags = (identity->tls ? SLOT_TLS : 0) | (identity->forwarded ? SLOT_FORWARDED : 0) |
                  (identity->subject.bytes ? SLOT_HAS_SUBJECT : 0) |
                  (identity->resumed_from[0] ? SLOT_RESUMED : 0) |
                  (identity->replays ? SLOT_REPLAYS : 0) | (identity->skips ? SLOT_SKIPS : 0) |
                  (identity->conflates ? SLOT_CONFLATES : 0) |
                  (identity->has_patterns ? SLOT_HAS_PATTERNS : 0);
    slot->opened_position = identity->opened_position;
    slot->opened_ms = now_ms;
}

static void write_socket(struct stream_table_layout *layout, uint32_t index,
                         const struct socket_identity *socket)
{
    struct slot_socket *out = &layout->slots[index].socket;
    *out = (struct slot_socket){.cookie = socket->cookie, .family = socket->family};
    if (socket->family == AF_UNIX) {
        out->inode = socket->inode;
        return;
    }
    out->local_port = socket->local_port;
    out->peer_port = socket->peer_port;
    memcpy(out->local_tail, socket->local_ip.bytes + IP_HEAD_BYTES, IP_TAIL_BYTES);
    memcpy(out->peer_tail, socket->peer_ip.bytes + IP_HEAD_BYTES, IP_TAIL_BYTES);
    out->has_heads = !ip_is_v4(&socket->local_ip) || !ip_is_v4(&socket->peer_ip);
    if (out->has_heads) {
        memcpy(layout->address_heads[index].local, socket->local_ip.bytes, IP_HEAD_BYTES);
        memcpy(layout->address_heads[index].peer, socket->peer_ip.bytes, IP_HEAD_BYTES);
    }
}

static void set_bit(uint64_t *bitmap, uint32_t index, bool is_set)
{
    uint64_t *bits = &bitmap[index / 64], bit = UINT64_C(1) << index % 64;
    SHARED_STORE(*bits, is_set ? *bits | bit : *bits & ~bit);
}

bool stream_table_open(struct stream_table_writer *writer, const struct stream_identity *identity,
                       const struct text *selectors, size_t selector_count, uint64_t now_ms,
                       struct stream_handle *out)
{
    assert(selector_count > 0 && identity->subject.length <= UINT16_MAX);
    size_t length = (identity->forwarded ? sizeof identity->client : 0) + identity->subject.length;
    length += identity->resumed_from[0] ? strlen(identity->resumed_from) + 1 : 0;
    for (size_t i = 0; i < selector_count; i++)
        length += selectors[i].length + (i > 0);
    uint32_t offset = allocate_block(writer, length);
    if (offset == NONE)
        return false;
    uint32_t index = allocate_slot(writer);
    if (index == NONE) {
        free_block(writer, offset, length);
        return false;
    }

    struct stream_slot *slot = slot_at(writer, index);
    write_text(writer->table.layout->text + offset, identity, selectors, selector_count);
    slot->text_offset = offset;
    slot->text_length = (uint32_t)length;
    write_identity(slot, identity, now_ms);
    write_socket(writer->table.layout, index, &identity->socket);
    *out = stream_table_handle(writer, index);
    set_bit(writer->table.layout->may_be_live, index, true);
    struct stream_status opening = {STATE_OPENING, REASON_NONE};
    atomic_store_explicit(&slot->word, word_make(out->generation, opening), memory_order_release);

    struct stream_counters *counters = stream_table_writer_counters(writer);
    counter_add(&counters->opened, 1);
    counter_add(&counters->by_state[STATE_OPENING], 1);
    counter_add(&counters->by_protocol[identity->protocol], 1);
    push_ring(writer, RING_OPENED, *out);
    return true;
}

void stream_table_prefetch(const struct stream_table_writer *writer, uint32_t index)
{
    __builtin_prefetch(&slot_at(writer, index)->word, 1);
    __builtin_prefetch(&slot_at(writer, index)->behind, 1);
}

struct stream_status stream_table_status(const struct stream_table_writer *writer, uint32_t index)
{
    return word_status(slot_at(writer, index)->word);
}

struct stream_handle stream_table_handle(const struct stream_table_writer *writer, uint32_t index)
{
    return (struct stream_handle){index, word_generation(slot_at(writer, index)->word)};
}

uint64_t stream_table_opened_ms(const struct stream_table_writer *writer, uint32_t index)
{
    return slot_at(writer, index)->opened_ms;
}

uint64_t stream_table_sent_bytes(const struct stream_table_writer *writer, uint32_t index)
{
    return slot_at(writer, index)->bytes;
}

bool stream_table_is_current(const struct stream_table_writer *writer, struct stream_handle handle)
{
    return handle.index < stream_table_high_water(&writer->table) &&
           stream_table_handle(writer, handle.index).generation == handle.generation &&
           stream_table_status(writer, handle.index).state != STATE_FREE;
}

static void add_step(struct stream_slot *slot, enum stream_state state, uint64_t now_ms)
{
    size_t last = COUNT_OF(slot->steps) - 1;
    for (size_t i = 0; i < last; i++)
        SHARED_STORE(slot->steps[i], slot->steps[i + 1]);
    SHARED_STORE(slot->steps[last], now_ms << 8 | state);
}

static void release(struct stream_table_writer *writer, uint32_t index, enum end_reason reason,
                    uint64_t now_ms)
{
    static const uint64_t bounds[HISTOGRAM_BOUNDS] = LIFETIME_BOUNDS_US;
    const struct stream_slot *slot = slot_at(writer, index);
    struct stream_counters *counters = stream_table_writer_counters(writer);
    push_ring(writer, RING_ENDED, stream_table_handle(writer, index));
    counter_add(&counters->by_protocol[slot->protocol], -1);
    counter_add(&counters->by_reason[reason], 1);
    observe(&counters->lifetime, bounds, clock_since(now_ms, slot->opened_ms) * 1000);
    set_bit(writer->table.layout->has_cause, index, false);
    set_bit(writer->table.layout->may_be_live, index, false);
    free_slot(writer, index);
}

void stream_table_set_status(struct stream_table_writer *writer, uint32_t index,
                             struct stream_status next, uint64_t now_ms)
{
    struct stream_slot *slot = slot_at(writer, index);
    struct stream_counters *counters = stream_table_writer_counters(writer);
    enum stream_state before = stream_table_status(writer, index).state;
    assert(before != STATE_FREE);
    if (next.state != STATE_FREE) {
        add_step(slot, next.state, now_ms);
        counter_add(&counters->by_state[next.state], 1);
    }
    counter_add(&counters->by_state[before], -1);
    atomic_store_explicit(&slot->word,
                          word_make(stream_table_handle(writer, index).generation, next),
                          memory_order_release);
    if (next.state == STATE_FREE)
        release(writer, index, next.reason, now_ms);
}

void stream_table_add_sent(struct stream_table_writer *writer, uint32_t index, uint64_t events,
                           uint64_t bytes)
{
    struct stream_slot *slot = slot_at(writer, index);
    struct stream_counters *counters = stream_table_writer_counters(writer);
    counter_add(&slot->events, (int64_t)events);
    counter_add(&slot->bytes, (int64_t)bytes);
    counter_add(&counters->delivered, (int64_t)events);
    counter_add(&counters->bytes, (int64_t)bytes);
}

void stream_table_set_position(struct stream_table_writer *writer, uint32_t index,
                               uint64_t position)
{
    SHARED_STORE(slot_at(writer, index)->next_position, position + 1);
}

void stream_table_add_gaps(struct stream_table_writer *writer, uint32_t index, uint64_t count,
                           uint64_t through)
{
    struct stream_slot *slot = slot_at(writer, index);
    SHARED_STORE(slot->gaps, max_u64(through, slot->gaps >> 16) << 16 |
                                 min_u64((slot->gaps & UINT16_MAX) + count, UINT16_MAX));
}

void stream_table_set_behind(struct stream_table_writer *writer, uint32_t index, uint64_t behind)
{
    SHARED_STORE(slot_at(writer, index)->behind, (uint32_t)min_u64(behind, UINT32_MAX));
}

void stream_table_set_deadline(struct stream_table_writer *writer, uint32_t index,
                               uint64_t deadline_ms)
{
    SHARED_STORE(slot_at(writer, index)->deadline_ms, deadline_ms);
}

void stream_table_set_cause(struct stream_table_writer *writer, uint32_t index,
                            enum stream_cause cause, uint64_t since_ms)
{
    SHARED_STORE(slot_at(writer, index)->cause, since_ms << 8 | cause);
    set_bit(writer->table.layout->has_cause, index, cause != CAUSE_NONE);
}
