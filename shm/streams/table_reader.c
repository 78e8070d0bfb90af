/* Reading a slab. */
#include "shm/streams/table_reader.h"

#include "shm/region.h"
#include "shm/streams/table_layout.h"

#include <stdlib.h>
#include <unistd.h>

struct slab *slab_create(void)
{
    struct slab *slab = calloc(1, sizeof *slab);
    if (!slab)
        return NULL;
    slab->fd = region_create("sse-broker-streams", sizeof *slab->layout);
    if (slab->fd >= 0)
        slab->layout = region_map(slab->fd, sizeof *slab->layout, false);
    if (!slab->layout) {
        slab_destroy(slab);
        return NULL;
    }
    return slab;
}

int slab_descriptor(const struct slab *slab)
{
    return slab->fd;
}

void slab_destroy(struct slab *slab)
{
    if (!slab)
        return;
    region_unmap(slab->layout, sizeof *slab->layout);
    if (slab->fd >= 0)
        close(slab->fd);
    free(slab);
}

static void read_words(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size / sizeof(uint64_t); i++)
        ((uint64_t *)to)[i] = __atomic_load_n((const uint64_t *)from + i, __ATOMIC_ACQUIRE);
}

void slab_read_pulse(const struct slab *slab, struct slab_pulse *out)
{
    read_words(out, &slab->layout->pulse, sizeof *out);
}

void slab_read_counters(const struct slab *slab, struct slab_counters *out)
{
    /* In order: `opened` is read after `by_reason`, so it is never the smaller. */
    read_words(out, &slab->layout->counters, sizeof *out);
}

uint32_t slab_high_water(const struct slab *slab)
{
    return (uint32_t)min_u64(slab->layout->high_water, SLAB_MAX_SLOTS);
}

bool slab_is_live(const struct slab *slab, uint32_t index)
{
    return index < SLAB_MAX_SLOTS &&
           word_status(slab->layout->slots[index].word).state != STATE_FREE;
}

uint32_t slab_next_waiting(const struct slab *slab, uint32_t from)
{
    uint32_t end = slab_high_water(slab);
    for (uint32_t index = from; index < end; index = (index / 64 + 1) * 64) {
        uint64_t bits = SHARED_LOAD(slab->layout->waiting[index / 64]) >> index % 64;
        if (bits)
            return index + (uint32_t)__builtin_ctzll(bits);
    }
    return UINT32_MAX;
}

static bool makes_sense(struct stream_status status)
{
    return status.state < STATE_COUNT && status.reason < REASON_COUNT &&
           (status.state != STATE_FREE || status.reason != REASON_NONE);
}

static bool copy_text(const struct slab *slab, const struct slab_slot *slot, uint8_t flags,
                      struct stream_snapshot *out, struct buffer *text)
{
    uint64_t offset = SHARED_LOAD(slot->text_offset), length = SHARED_LOAD(slot->text_length);
    size_t client_length = flags & SLOT_FORWARDED ? sizeof(struct ip) : 0;
    size_t subject_length = SHARED_LOAD(slot->subject_length);
    if (length > SLOT_MAX_TEXT_BYTES || offset + length > SLAB_TEXT_BYTES ||
        client_length + subject_length > length)
        return false;
    buffer_clear(text);
    buffer_append(text, slab->layout->text + offset, length);
    if (text->failed)
        return false;

    struct text rest = buffer_text(text);
    memcpy(&out->identity.client, rest.bytes, client_length);
    rest = text_skip(rest, client_length);
    if (flags & SLOT_HAS_SUBJECT)
        out->identity.subject = (struct text){rest.bytes, subject_length};
    out->selectors = text_skip(rest, subject_length);
    return true;
}

static void add_step(struct stream_snapshot *out, enum stream_state state, uint64_t at_ms)
{
    out->trail[out->trail_length].state = state;
    out->trail[out->trail_length++].at_ms = at_ms;
}

static void copy_trail(const struct slab_slot *slot, struct stream_snapshot *out)
{
    add_step(out, STATE_OPENING, out->opened_ms);
    for (size_t i = 0; i < COUNT_OF(slot->steps); i++) {
        uint64_t step = SHARED_LOAD(slot->steps[i]);
        if (step != 0 && (step & 0xff) < STATE_COUNT)
            add_step(out, step & 0xff, step >> 8);
    }
}

bool slab_snapshot(const struct slab *slab, uint32_t index, struct stream_snapshot *out,
                   struct buffer *text)
{
    if (index >= slab_high_water(slab))
        return false;
    const struct slab_slot *slot = &slab->layout->slots[index];
    uint64_t word = slot->word;
    if (!makes_sense(word_status(word)))
        return false;

    uint8_t flags = SHARED_LOAD(slot->flags);
    uint64_t wait = SHARED_LOAD(slot->wait);
    *out = (struct stream_snapshot){
        .handle = {index, word_generation(word)},
        .status = word_status(word),
        .identity = {.socket = slot->socket,
                     .protocol = SHARED_LOAD(slot->protocol),
                     .tls = flags & SLOT_TLS,
                     .forwarded = flags & SLOT_FORWARDED},
        .opened_ms = SHARED_LOAD(slot->opened_ms),
        .events = SHARED_LOAD(slot->events),
        .bytes = SHARED_LOAD(slot->bytes),
        .behind = SHARED_LOAD(slot->behind),
        .deadline_ms = SHARED_LOAD(slot->deadline_ms),
        .cause = wait & 0xff,
        .cause_since_ms = wait >> 8,
    };
    copy_trail(slot, out);
    if (out->identity.protocol >= PROTOCOL_COUNT || out->cause >= CAUSE_COUNT ||
        (text && !copy_text(slab, slot, flags, out, text)))
        return false;
    atomic_thread_fence(memory_order_acquire);
    return word_generation(slot->word) == out->handle.generation;
}

uint64_t slab_ring_head(const struct slab *slab, enum slab_ring ring)
{
    return slab->layout->rings[ring].head;
}

bool slab_ring_read(const struct slab *slab, enum slab_ring ring, uint64_t position,
                    struct stream_handle *out)
{
    if (position >= slab_ring_head(slab, ring))
        return false;
    uint64_t entry = slab->layout->rings[ring].handles[position % SLAB_RING_ENTRIES];
    *out = (struct stream_handle){(uint32_t)entry, (uint32_t)(entry >> 32)};
    return slab_ring_head(slab, ring) - position < SLAB_RING_ENTRIES;
}

bool snapshot_matches(const struct stream_snapshot *snapshot, struct text topic,
                      struct text subject)
{
    struct text own_subject = snapshot->identity.subject;
    if (subject.bytes && !(own_subject.bytes && text_equals(own_subject, subject)))
        return false;
    if (!topic.bytes)
        return true;
    for (struct text rest = snapshot->selectors, selector; text_split(&rest, '\n', &selector);)
        if (text_equals(selector, topic))
            return true;
    return false;
}

static char *put_hex(char *out, uint64_t number, char after)
{
    int shift = number ? (63 - __builtin_clzll(number)) / 4 * 4 : 0;
    for (; shift >= 0; shift -= 4)
        *out++ = hex_digit(number >> shift);
    *out++ = after;
    return out;
}

void stream_id_format(uint64_t serial, struct stream_handle handle, char out[STREAM_ID_BYTES])
{
    put_hex(put_hex(put_hex(out, serial, '.'), handle.index, '.'), handle.generation, '\0');
}

bool stream_id_parse(struct text id, uint64_t *serial, struct stream_handle *handle)
{
    char text[STREAM_ID_BYTES] = "";
    if (id.length == 0 || id.length >= sizeof text)
        return false;
    memcpy(text, id.bytes, id.length);
    char *end;
    *serial = strtoull(text, &end, 16);
    handle->index = *end == '.' ? (uint32_t)strtoul(end + 1, &end, 16) : 0;
    handle->generation = *end == '.' ? (uint32_t)strtoul(end + 1, &end, 16) : 0;
    /* Writing it again catches signs, spaces, overflow and missing parts at once. */
    stream_id_format(*serial, *handle, text);
    return text_equals(id, text_from(text));
}
