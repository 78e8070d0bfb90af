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

uint64_t segment_list_segment_bytes(const struct segment_list *segment_list)
{
    uint64_t bytes = segment_list->state.max_bytes / SEGMENTS_A_BUDGET;
    if (bytes <= USUAL_SEGMENT_BYTES)
        return bytes;
    bytes = segment_list->state.max_bytes / (LOG_SEGMENTS / 2);
    if (bytes < USUAL_SEGMENT_BYTES)
        return USUAL_SEGMENT_BYTES;
    return min_u64(bytes, LARGEST_SEGMENT_BYTES);
}

uint8_t log_segment_list_for(const struct log_writer *writer, struct text topics)
{
    const struct config *config = writer->config;
    struct text topic;
    if (config->history.class_count == 0 || !text_split(&topics, '\n', &topic))
        return 0;
    for (size_t i = 0; i < config->history.class_count; i++) {
        const struct config_texts *selectors = &config->history.classes[i].topics;
        for (size_t j = 0; j < selectors->count; j++)
            if (selector_covers(selectors->items[j], topic))
                return writer->class_segment_lists[i];
    }
    return 0;
}

uint64_t log_writer_max_age_ms(const struct log_writer *writer, struct text topic)
{
    return writer->segment_lists[log_segment_list_for(writer, topic)].state.max_age_ms;
}

/* A class is known by its first selector, so it keeps its chain when the list is reordered. */
static uint64_t class_name(const struct config_class *class)
{
    static const struct hash_key key = {{0}};
    return hash_text(&key, class->topics.count > 0 ? class->topics.items[0] : TEXT("")) | 1;
}

static uint8_t segment_list_named(const struct log_writer *writer, uint32_t taken, uint64_t name)
{
    for (uint8_t i = 1; i < LOG_SEGMENT_LISTS; i++)
        if (!(taken >> i & 1) && writer->segment_lists[i].state.class == name)
            return i;
    return 0;
}

/* An empty chain, or else the one that was written to longest ago. */
static uint8_t spare_segment_list(const struct log_writer *writer, uint32_t taken)
{
    uint8_t best = 0;
    for (uint8_t i = 1; i < LOG_SEGMENT_LISTS; i++) {
        const struct segment_list *segment_list = &writer->segment_lists[i];
        if (taken >> i & 1)
            continue;
        if (segment_list->file_bytes == 0 && segment_list->appended == segment_list->state.last)
            return i;
        if (best == 0 || segment_list->appended < writer->segment_lists[best].appended)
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
    struct segment_list_state most = {0};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        if (taken >> i & 1) {
            raise_to(&most.max_bytes, writer->segment_lists[i].state.max_bytes);
            raise_to(&most.max_age_ms, writer->segment_lists[i].state.max_age_ms);
        }
    }
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        struct segment_list_state *state = &writer->segment_lists[i].state;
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
    writer->segment_lists[0].state.max_bytes = config->history.max_bytes;
    writer->segment_lists[0].state.max_age_ms = config->history.max_age_ms;

    const struct config_class *classes = config->history.classes;
    uint32_t taken = 1;
    for (size_t i = 0; i < config->history.class_count; i++) {
        writer->class_segment_lists[i] = segment_list_named(writer, taken, class_name(&classes[i]));
        taken |= UINT32_C(1) << writer->class_segment_lists[i];
    }
    for (size_t i = 0; i < config->history.class_count; i++) {
        if (writer->class_segment_lists[i] == 0)
            writer->class_segment_lists[i] = spare_segment_list(writer, taken);
        taken |= UINT32_C(1) << writer->class_segment_lists[i];
        struct segment_list_state *state =
            &writer->segment_lists[writer->class_segment_lists[i]].state;
        state->class = class_name(&classes[i]);
        state->max_bytes = classes[i].max_bytes;
        state->max_age_ms = classes[i].max_age_ms;
    }
    budget_orphans(writer, taken);
    writer->trim_due_us = 0;
}

/* Moves the floor over records that cannot be read. */
static void pass_missing(struct log_writer *writer, struct segment_list *segment_list,
                         uint64_t through)
{
    if (through <= segment_list->shared->evicted_through)
        return;
    if (!log_shared_in_lost_range(writer->shared, through))
        log_shared_mark_uncertain(writer->shared, through);
    segment_list->shared->evicted_through = through;
}

static void discard_first_segment(struct log_writer *writer, struct segment_list *segment_list)
{
    uint64_t index = segment_list->shared->first_segment;
    struct log_name name = segment_list_file(writer, segment_list, index);
    buffer_append(&writer->garbage, &name, sizeof name);
    log_scan_close(&segment_list->scan);
    segment_list->file_bytes -= segment_list_segment(segment_list, index)->length;
    if (index + 1 == segment_list->shared->end_segment) {
        pass_missing(writer, segment_list, segment_list->state.last);
        segment_list->events = 0;
    }
    if (index + 1 == segment_list->end_segment)
        segment_list_close_file(segment_list);
    segment_list->shared->first_segment = index + 1;
    writer->checkpoint_version++;
}

static int scan_first_segment(struct log_writer *writer, struct segment_list *segment_list)
{
    uint64_t index = segment_list->shared->first_segment;
    int error_number = 0;
    if (segment_list->scan.fd < 0)
        error_number = log_scan_open(&segment_list->scan, writer->folder,
                                     segment_list_file(writer, segment_list, index).text);
    while (!error_number) {
        error_number =
            log_scan_find(&segment_list->scan, segment_list_segment(segment_list, index)->length,
                          &segment_list->oldest);
        if (!error_number && segment_list->oldest.position > segment_list->shared->evicted_through)
            break;
        if (!error_number)
            segment_list->scan.offset += segment_list->oldest.length;
    }
    return error_number;
}

/* Reads the oldest retained record, and discards the files before it. False if there is none, or
 * none to be had just now. */
static bool read_oldest(struct log_writer *writer, struct segment_list *segment_list)
{
    segment_list->has_oldest = false;
    while (segment_list->shared->first_segment < segment_list->shared->end_segment) {
        int error_number = scan_first_segment(writer, segment_list);
        if (!error_number) {
            segment_list->has_oldest = segment_list->oldest_is_whole = true;
            return true;
        }
        const struct log_segment *segment =
            segment_list_segment(segment_list, segment_list->shared->first_segment);
        if (error_number == EMFILE || error_number == ENFILE || error_number == ENOMEM ||
            segment->written != segment->length)
            return false;
        if (error_number != ENODATA)
            logging_error(
                "history: cannot read %s, so its events are dropped: %s",
                segment_list_file(writer, segment_list, segment_list->shared->first_segment).text,
                strerror(error_number));
        discard_first_segment(writer, segment_list);
    }
    return false;
}

static bool evict_oldest(struct log_writer *writer, struct segment_list *segment_list)
{
    if (!segment_list->oldest_is_whole && !read_oldest(writer, segment_list))
        return false;
    const struct record *record = &segment_list->oldest;
    struct log_shared *shared = writer->shared;
    pass_missing(writer, segment_list, record->previous);
    if (record_is_entry(record)) {
        eviction_marks_add(&shared->eviction_marks, record->topics, record->position);
        if (shared->evicted_through < record->position)
            atomic_store_explicit(&shared->evicted_through, record->position, memory_order_release);
    }
    atomic_store_explicit(&segment_list->shared->evicted_through, record->position,
                          memory_order_release);
    if (record->kind == RECORD_EVENT && segment_list->events > 0)
        segment_list->events--;
    if (writer->observer.evicted)
        writer->observer.evicted(writer->observer.context, record);
    segment_list->scan.offset += record->length;
    return read_oldest(writer, segment_list);
}

void log_evict_through(struct log_writer *writer, struct segment_list *segment_list,
                       uint64_t position)
{
    bool more = read_oldest(writer, segment_list);
    while (more && segment_list->oldest.position <= position)
        more = evict_oldest(writer, segment_list);
    pass_missing(writer, segment_list, position);
}

static uint64_t retained_bytes(const struct segment_list *segment_list)
{
    return segment_list->file_bytes - (segment_list->scan.fd >= 0 ? segment_list->scan.offset : 0);
}

/* When the oldest record has to go: 0 if there is no room for it. */
static uint64_t eviction_time_us(const struct segment_list *segment_list)
{
    /* The first file may be nearly all evicted, and still counts against the budget. */
    uint64_t room = segment_list->state.max_bytes - segment_list_segment_bytes(segment_list);
    if (segment_list->oldest.position == segment_list->newest_event)
        room += segment_list->newest_event_bytes;
    if (retained_bytes(segment_list) > room ||
        segment_list->end_segment - segment_list->shared->first_segment > MOST_SEGMENTS)
        return 0;
    return segment_list->oldest.time_us + segment_list->state.max_age_ms * 1000;
}

/* Returns when the chain next needs trimming. */
static uint64_t trim_segment_list(struct log_writer *writer, struct segment_list *segment_list,
                                  uint64_t now_us, size_t budget, bool *changed)
{
    uint64_t evicted_through = segment_list->shared->evicted_through;
    bool more = segment_list->has_oldest || read_oldest(writer, segment_list);
    for (size_t spent = 0; more && spent < budget && eviction_time_us(segment_list) <= now_us;) {
        spent += 1 + segment_list->oldest.length / BYTES_A_RECORD;
        more = evict_oldest(writer, segment_list);
    }
    if (log_scan_shrink(&segment_list->scan))
        segment_list->oldest_is_whole = false;
    *changed = *changed || segment_list->shared->evicted_through != evicted_through;
    if (more)
        return eviction_time_us(segment_list);
    return segment_list->file_bytes > 0 ? now_us + RETRY_US : UINT64_MAX;
}

bool log_writer_trim(struct log_writer *writer, uint64_t now_us, size_t budget)
{
    bool changed = false;
    writer->trim_due_us = UINT64_MAX;
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        if (writer->segment_lists[i].file_bytes == 0)
            continue;
        uint64_t due_us =
            trim_segment_list(writer, &writer->segment_lists[i], now_us, budget, &changed);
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
    uint64_t lasts[LOG_SEGMENT_LISTS];
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++)
        lasts[i] = writer->segment_lists[i].state.last;
    (void)log_head_write(writer, writer->shared->committed, lasts);
    buffer_append_text(names, buffer_text(&writer->garbage));
    buffer_clear(&writer->garbage);
}

struct log_usage log_writer_usage(const struct log_writer *writer)
{
    struct log_usage usage = {.events_ever = writer->events_ever};
    for (size_t i = 0; i < LOG_SEGMENT_LISTS; i++) {
        const struct segment_list *segment_list = &writer->segment_lists[i];
        usage.events += segment_list->events;
        usage.bytes += retained_bytes(segment_list);
        if (segment_list->has_oldest &&
            (usage.oldest_us == 0 || segment_list->oldest.time_us < usage.oldest_us))
            usage.oldest_us = segment_list->oldest.time_us;
    }
    return usage;
}
