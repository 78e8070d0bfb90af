/* Retention: which chain a class writes to, and the eviction of each chain's oldest records.
 *
 * Eviction goes record by record and only moves the chain's floor. A file becomes garbage when the
 * floor has passed all of it. */
#include "broker/log/writer_internal.h"

#include "base/model/topic.h"
#include "base/os/logging.h"

#include <errno.h>
#include <stdatomic.h>

#define SEGMENTS_A_BUDGET 16
#define USUAL_SEGMENT_BYTES (UINT64_C(64) << 20)
#define LARGEST_SEGMENT_BYTES (UINT64_C(1) << 30)
/* Leaves room in the ring for the segments of one batch. */
#define MOST_SEGMENTS (LOG_SEGMENTS - 512)
/* Reading this many bytes costs about as much as evicting a small record. */
#define BYTES_A_RECORD 1024
#define RETRY_US 100000

uint64_t chain_segment_bytes(const struct chain *chain)
{
    uint64_t bytes = chain->state.max_bytes / SEGMENTS_A_BUDGET;
    if (bytes <= USUAL_SEGMENT_BYTES)
        return bytes;
    bytes = chain->state.max_bytes / (LOG_SEGMENTS / 2);
    if (bytes < USUAL_SEGMENT_BYTES)
        return USUAL_SEGMENT_BYTES;
    return min_u64(bytes, LARGEST_SEGMENT_BYTES);
}

uint8_t log_chain_for(const struct log_writer *writer, struct text topics)
{
    const struct config *config = writer->config;
    struct text topic;
    if (config->history.class_count == 0 || !text_split(&topics, '\n', &topic))
        return 0;
    for (size_t i = 0; i < config->history.class_count; i++) {
        const struct config_texts *selectors = &config->history.classes[i].topics;
        for (size_t j = 0; j < selectors->count; j++)
            if (selector_covers(selectors->items[j], topic))
                return writer->class_chains[i];
    }
    return 0;
}

uint64_t log_writer_max_age_ms(const struct log_writer *writer, struct text topic)
{
    return writer->chains[log_chain_for(writer, topic)].state.max_age_ms;
}

/* A class is known by its first selector, so it keeps its chain when the list is reordered. */
static uint64_t class_name(const struct config_class *class)
{
    static const struct hash_key key = {{0}};
    return hash_text(&key, class->topics.count > 0 ? class->topics.items[0] : TEXT("")) | 1;
}

static uint8_t chain_named(const struct log_writer *writer, uint32_t taken, uint64_t name)
{
    for (uint8_t i = 1; i < LOG_CHAINS; i++)
        if (!(taken >> i & 1) && writer->chains[i].state.class == name)
            return i;
    return 0;
}

/* An empty chain, or else the one that was written to longest ago. */
static uint8_t spare_chain(const struct log_writer *writer, uint32_t taken)
{
    uint8_t best = 0;
    for (uint8_t i = 1; i < LOG_CHAINS; i++) {
        const struct chain *chain = &writer->chains[i];
        if (taken >> i & 1)
            continue;
        if (chain->file_bytes == 0 && chain->appended == chain->state.last)
            return i;
        if (best == 0 || chain->appended < writer->chains[best].appended)
            best = i;
    }
    return best;
}

static void raise_to(uint64_t *value, uint64_t least)
{
    if (*value < least)
        *value = least;
}

/* The chain of a class that is gone keeps its budget until it is empty. If the budget was lost
 * with the head, it gets the most generous one. */
static void budget_orphans(struct log_writer *writer, uint32_t taken)
{
    struct chain_state most = {0};
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        if (taken >> i & 1) {
            raise_to(&most.max_bytes, writer->chains[i].state.max_bytes);
            raise_to(&most.max_age_ms, writer->chains[i].state.max_age_ms);
        }
    }
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        struct chain_state *state = &writer->chains[i].state;
        if (state->max_bytes == 0) {
            state->max_bytes = most.max_bytes;
            state->max_age_ms = most.max_age_ms;
        }
    }
}

void log_writer_configure(struct log_writer *writer, const struct config *config)
{
    writer->config = config;
    if (writer->always_synced && !config->history.sync_always)
        writer->always_synced = writer->claimed = false;
    writer->chains[0].state.max_bytes = config->history.max_bytes;
    writer->chains[0].state.max_age_ms = config->history.max_age_ms;

    const struct config_class *classes = config->history.classes;
    uint32_t taken = 1;
    for (size_t i = 0; i < config->history.class_count; i++) {
        writer->class_chains[i] = chain_named(writer, taken, class_name(&classes[i]));
        taken |= UINT32_C(1) << writer->class_chains[i];
    }
    for (size_t i = 0; i < config->history.class_count; i++) {
        if (writer->class_chains[i] == 0)
            writer->class_chains[i] = spare_chain(writer, taken);
        taken |= UINT32_C(1) << writer->class_chains[i];
        struct chain_state *state = &writer->chains[writer->class_chains[i]].state;
        state->class = class_name(&classes[i]);
        state->max_bytes = classes[i].max_bytes;
        state->max_age_ms = classes[i].max_age_ms;
    }
    budget_orphans(writer, taken);
    writer->trim_due_us = 0;
}

/* Moves the floor over records that cannot be read. */
static void pass_missing(struct log_writer *writer, struct chain *chain, uint64_t through)
{
    if (through <= chain->shared->floor)
        return;
    if (!log_shared_in_hole(writer->shared, through))
        log_shared_doubt(writer->shared, through);
    chain->shared->floor = through;
}

static void discard_first_segment(struct log_writer *writer, struct chain *chain)
{
    uint64_t index = chain->shared->first_segment;
    struct log_name name = chain_file(writer, chain, index);
    buffer_append(&writer->garbage, &name, sizeof name);
    log_scan_close(&chain->scan);
    chain->file_bytes -= chain_segment(chain, index)->length;
    if (index + 1 == chain->shared->end_segment) {
        pass_missing(writer, chain, chain->state.last);
        chain->events = 0;
    }
    if (index + 1 == chain->end_segment)
        chain_close_file(chain);
    chain->shared->first_segment = index + 1;
    writer->checkpoint_version++;
}

static int scan_first_segment(struct log_writer *writer, struct chain *chain)
{
    uint64_t index = chain->shared->first_segment;
    int error = 0;
    if (chain->scan.fd < 0)
        error = log_scan_open(&chain->scan, writer->folder, chain_file(writer, chain, index).text);
    while (!error) {
        error = log_scan_find(&chain->scan, chain_segment(chain, index)->length, &chain->oldest);
        if (!error && chain->oldest.sequence > chain->shared->floor)
            break;
        if (!error)
            chain->scan.offset += chain->oldest.length;
    }
    return error;
}

/* Reads the oldest retained record, and discards the files before it. False if there is none, or
 * none to be had just now. */
static bool read_oldest(struct log_writer *writer, struct chain *chain)
{
    chain->has_oldest = false;
    while (chain->shared->first_segment < chain->shared->end_segment) {
        int error = scan_first_segment(writer, chain);
        if (!error) {
            chain->has_oldest = chain->oldest_is_whole = true;
            return true;
        }
        const struct log_segment *segment = chain_segment(chain, chain->shared->first_segment);
        if (error == EMFILE || error == ENFILE || error == ENOMEM ||
            segment->written != segment->length)
            return false;
        if (error != ENODATA)
            log_error("history: cannot read %s, so its events are dropped: %s",
                      chain_file(writer, chain, chain->shared->first_segment).text,
                      strerror(error));
        discard_first_segment(writer, chain);
    }
    return false;
}

static bool evict_oldest(struct log_writer *writer, struct chain *chain)
{
    if (!chain->oldest_is_whole && !read_oldest(writer, chain))
        return false;
    const struct record *record = &chain->oldest;
    struct log_shared *shared = writer->shared;
    pass_missing(writer, chain, record->previous);
    if (record_is_entry(record)) {
        tombstones_add(&shared->tombstones, record->topics, record->sequence);
        if (shared->evicted_through < record->sequence)
            atomic_store_explicit(&shared->evicted_through, record->sequence, memory_order_release);
    }
    atomic_store_explicit(&chain->shared->floor, record->sequence, memory_order_release);
    if (record->kind == RECORD_EVENT && chain->events > 0)
        chain->events--;
    if (writer->observer.evicted)
        writer->observer.evicted(writer->observer.context, record);
    chain->scan.offset += record->length;
    return read_oldest(writer, chain);
}

void log_evict_through(struct log_writer *writer, struct chain *chain, uint64_t sequence)
{
    bool more = read_oldest(writer, chain);
    while (more && chain->oldest.sequence <= sequence)
        more = evict_oldest(writer, chain);
    pass_missing(writer, chain, sequence);
}

static uint64_t retained_bytes(const struct chain *chain)
{
    return chain->file_bytes - (chain->scan.fd >= 0 ? chain->scan.offset : 0);
}

/* When the oldest record has to go: 0 if there is no room for it. */
static uint64_t eviction_time_us(const struct chain *chain)
{
    /* The first file may be nearly all evicted, and still counts against the budget. */
    uint64_t room = chain->state.max_bytes - chain_segment_bytes(chain);
    if (chain->oldest.sequence == chain->newest_event)
        room += chain->newest_event_bytes;
    if (retained_bytes(chain) > room ||
        chain->end_segment - chain->shared->first_segment > MOST_SEGMENTS)
        return 0;
    return chain->oldest.time_us + chain->state.max_age_ms * 1000;
}

/* Returns when the chain next needs trimming. */
static uint64_t trim_chain(struct log_writer *writer, struct chain *chain, uint64_t now_us,
                           size_t budget, bool *changed)
{
    uint64_t floor = chain->shared->floor;
    bool more = chain->has_oldest || read_oldest(writer, chain);
    for (size_t spent = 0; more && spent < budget && eviction_time_us(chain) <= now_us;) {
        spent += 1 + chain->oldest.length / BYTES_A_RECORD;
        more = evict_oldest(writer, chain);
    }
    if (log_scan_shrink(&chain->scan))
        chain->oldest_is_whole = false;
    *changed = *changed || chain->shared->floor != floor;
    if (more)
        return eviction_time_us(chain);
    return chain->file_bytes > 0 ? now_us + RETRY_US : UINT64_MAX;
}

bool log_writer_trim(struct log_writer *writer, uint64_t now_us, size_t budget)
{
    bool changed = false;
    writer->trim_due_us = UINT64_MAX;
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        if (writer->chains[i].file_bytes == 0)
            continue;
        uint64_t due_us = trim_chain(writer, &writer->chains[i], now_us, budget, &changed);
        if (due_us < writer->trim_due_us)
            writer->trim_due_us = due_us;
    }
    return changed || writer->garbage.length > 0;
}

uint64_t log_writer_trim_due_us(const struct log_writer *writer)
{
    return writer->trim_due_us;
}

void log_writer_take_garbage(struct log_writer *writer, struct buffer *names)
{
    if (writer->garbage.length == 0 && !writer->garbage.failed)
        return;
    /* The floors go first: otherwise a crash would make these files look lost. If that fails the
     * space is needed all the more, and the price is an uncertain gap. */
    uint64_t lasts[LOG_CHAINS];
    for (size_t i = 0; i < LOG_CHAINS; i++)
        lasts[i] = writer->chains[i].state.last;
    (void)log_head_write(writer, writer->shared->committed, lasts);
    buffer_append_text(names, buffer_text(&writer->garbage));
    buffer_clear(&writer->garbage);
}

struct log_usage log_writer_usage(const struct log_writer *writer)
{
    struct log_usage usage = {.events_ever = writer->events_ever};
    for (size_t i = 0; i < LOG_CHAINS; i++) {
        const struct chain *chain = &writer->chains[i];
        usage.events += chain->events;
        usage.bytes += retained_bytes(chain);
        if (chain->has_oldest && (usage.oldest_us == 0 || chain->oldest.time_us < usage.oldest_us))
            usage.oldest_us = chain->oldest.time_us;
    }
    return usage;
}
